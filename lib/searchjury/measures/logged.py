"""Measures of the log

Each is one count of `engine_traffic` over another, so it holds for all of the traffic. The nightly
writes them under the reference `feedback`.
"""

from typing import NamedTuple


class LogMeasure(NamedTuple):
    """A ratio of two counts."""

    counted: str
    among: str
    meaning: str
    lower_is_better: bool = False
    is_share: bool = True


LOG_MEASURES = {
    "CTR": LogMeasure("clicked_searches", "searches", "The share of searches with a click."),
    "Abandonment": LogMeasure(
        "abandoned", "searches", "The share of searches with no action.", lower_is_better=True
    ),
    "ZeroResults": LogMeasure(
        "zero_results", "known_lists", "The share of lists that are empty.", lower_is_better=True
    ),
    "Conversion": LogMeasure("conversions", "searches", "The share of searches that convert."),
    "FirstClickRank": LogMeasure(
        "first_click_rank_sum",
        "ranked_searches",
        "The mean rank of the first result visited.",
        lower_is_better=True,
        is_share=False,
    ),
    "SQM": LogMeasure(
        "sqm_sum",
        "ranked_searches",
        "The mean modified Spearman coefficient between the list and the visits by falling σ. "
        "It says nothing of searches without a visit: read it beside Abandonment.",
        is_share=False,
    ),
}

"""From position counts to each document's feedback and grade, on Arrow or on Spark."""

from datetime import date
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from searchjury.feedback.clickmodel import EVIDENCE, ClickModel, evidence
from searchjury.relational import Frame, collect, per_key, total, where

_PAIR = ["query_id", "doc_id"]
_MODELLED = ["engine", *_PAIR, "rank", "impressions", "gain"]
_PAIRS = pa.schema(
    {
        "query_id": pa.string(),
        "doc_id": pa.string(),
        "tonight": pa.bool_(),
        "impressions": pa.int64(),
        "clicks": pa.int64(),
        "weight": pa.float64(),
        "relevance": pa.float64(),
        "graded": pa.bool_(),
        "looks": pa.float64(),
        "grade": pa.float64(),
    }
)


def fit_clicks(positions: Frame, decay: float) -> ClickModel:
    """Fit the click model on all the positions that count for relevance."""
    counted = where(positions, counted=True).select(_MODELLED)
    sums = per_key(lambda cells: evidence(_shown(cells), decay), counted, "query_id", EVIDENCE)
    return ClickModel.fit(collect(total(sums, ["place"])), decay)


def grade_pairs(positions: Frame, model: ClickModel, day: date, top_grade: float) -> Frame:
    """Return one row per query and document: the day's counts, and the whole window's verdict.

    `tonight` marks the pairs that were shown or visited on the day, `graded` those with a grade.
    """
    kernel = partial(_grade, model=model, day=day, top_grade=top_grade)
    return per_key(kernel, positions, "query_id", _PAIRS)


def _grade(positions: pa.Table, model: ClickModel, day: date, top_grade: float) -> pa.Table:
    sums = ["impressions", "clicks", "visits", "weight_sum"]
    tonight = total(where(positions, date=day).select([*_PAIR, *sums]), _PAIR)
    modelled = model.relevance(_shown(where(positions, counted=True)))
    pairs = tonight.join(modelled, _PAIR, join_type="full outer", use_threads=False)
    relevance = pairs["relevance"].fill_null(min(model.mean, 1.0))
    return pa.table(
        {
            **{name: pairs[name] for name in [*_PAIR, "looks"]},
            "tonight": pc.or_(pairs["impressions"].is_valid(), pairs["visits"].is_valid()),
            "impressions": pairs["impressions"].fill_null(0),
            "clicks": pairs["clicks"].fill_null(0),
            "weight": pc.divide(pairs["weight_sum"], pairs["visits"]).fill_null(0),
            "relevance": relevance,
            "graded": pc.and_(pairs["looks"].is_valid(), model.mean > 0),
            "grade": np.minimum(relevance.to_numpy() / (model.mean or 1), top_grade).round(9),
        }
    )


def _shown(positions: pa.Table) -> pa.Table:
    shown = positions.filter(positions["impressions"].is_valid())
    return shown.drop_columns("gain").append_column("gain", shown["gain"].fill_null(0))

"""Who is ahead: the leaderboard and its trends."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any

import pandas as pd
from markupsafe import Markup

from searchjury.evaluation.grid import WHOLE
from searchjury.evaluation.pair_sums import CONSENSUS
from searchjury.evaluation.traffic_sums import FEEDBACK
from searchjury.evaluation.verdicts import NO_DIFFERENCE, UNDECIDED
from searchjury.measures.logged import LOG_MEASURES
from searchjury_jobs.tables.evaluate import ENGINE_COMPARISONS, ENGINE_METRICS
from searchjury_jobs.views.page import charts
from searchjury_jobs.views.published import Published

MOST_ENGINES, MOST_MEASURES = 100, 16
_MATRIX, _SEGMENTS, _TREND_NIGHTS = 60, 10, 30
_TRENDS = ("CTR", "ZeroResults")
_OUTCOMES = {
    "better": "#2b7fc1",
    "worse": "#e2873a",
    NO_DIFFERENCE: "#dde1e6",
    UNDECIDED: "#f2dc8b",
}
_SEGMENTS_SQL = f"""
    SELECT segment FROM engine_metrics WHERE {{tonight}} AND headline AND segment <> '{WHOLE}'
    GROUP BY segment ORDER BY sum(queries) DESC, segment LIMIT {_SEGMENTS}"""


@dataclass(frozen=True)
class Board:
    """The engines by the headline measure, best first."""

    measure: str
    reference: str
    rows: pd.DataFrame
    """Their figures, with `beats`, and `against_leader`: one of `outcome_colours`."""
    count: int
    """How many engines there are, shown or not."""
    notes: list[str]
    """Why verdicts on the leader are undecided."""
    matrix: Markup | None
    tables: dict[str, tuple[pd.DataFrame, pd.Series]]
    """By title: figures of the engines, and each column's best."""
    outcome_colours = _OUTCOMES

    @property
    def engines(self) -> list[str]:
        """The names, best first."""
        return list(self.rows.engine)

    @property
    def colours(self) -> dict[str, str]:
        """The colours of the first engines."""
        return dict(zip(self.engines, charts.COLOURS, strict=False))

    def place(self, value: float) -> float:
        """Return where a figure stands on the axis of the intervals, in per cent."""
        figures = self.rows[["value", "ci_low", "ci_high"]]
        low, high = figures.min(axis=None), figures.max(axis=None)
        return round(100 * (value - low) / (high - low), 1) if high > low else 50


def leaderboard(night: Published) -> Board | None:
    """Return the night's standings, if any engine was scored."""
    figures = night.read(ENGINE_METRICS, segment=WHOLE)
    if figures.engine.nunique() == 1:
        # An engine agrees with a consensus of itself.
        figures = figures[figures.reference != CONSENSUS]
    rows = figures[figures.headline]
    if rows.empty:
        return None
    measure, reference, lower = rows.iloc[0][["measure", "reference", "lower_is_better"]]
    count, rows = len(rows), rows.sort_values(["value", "engine"], ascending=[bool(lower), True])
    engines = list(rows.engine[:MOST_ENGINES])
    pairs = night.read(
        ENGINE_COMPARISONS,
        segment=WHOLE,
        measure=measure,
        reference=reference,
        engine_a=engines,
        engine_b=engines,
    )
    outcomes = _outcomes(pairs, engines)
    rows = rows[:MOST_ENGINES].assign(
        beats=(outcomes == "better").sum(axis=1).to_numpy(),
        against_leader=outcomes[engines[0]].to_numpy(),
    )
    notes = pairs.note[(pairs.engine_a == engines[0]) | (pairs.engine_b == engines[0])].dropna()
    first = outcomes.to_numpy()[:_MATRIX, :_MATRIX]
    colours = [[_OUTCOMES.get(outcome, "white") for outcome in row] for row in first]
    matrix = charts.matrix(colours) if count > 2 else None

    title = ("All measures against " + figures.reference).mask(
        figures.measure.isin(LOG_MEASURES), "Measures of the log"
    )
    tables = {name: _grid(own, "measure", engines) for name, own in figures.groupby(title)}
    segments = night.select(_SEGMENTS_SQL, ENGINE_METRICS)
    if segments is not None and len(segments) > 1:
        own = night.read(ENGINE_METRICS, headline=True, segment=list(segments.segment))
        tables = {f"{measure} by segment": _grid(own, "segment", engines)} | tables
    return Board(measure, reference, rows, count, sorted(set(notes))[:3], matrix, tables)


def trends(night: Published, nights: Sequence[date], board: Board | None) -> list[dict[str, Any]]:
    """Return a chart of the last nights for the headline, and for two measures of the log."""
    if board is None or len(nights) < 2:
        return []
    nights = nights[-_TREND_NIGHTS:]
    wanted = {board.measure: board.reference} | dict.fromkeys(_TRENDS, FEEDBACK)
    where = {"segment": WHOLE, "measure": list(wanted), "engine": board.engines}
    columns = ["date", "engine", "reference", "measure", "value"]
    history = night.warehouse.read(ENGINE_METRICS, nights, columns, where).to_pandas()
    ticks, drawn = [f"{day:%b} {day.day}" for day in nights], []
    for measure, reference in wanted.items():
        own = history[(history.measure == measure) & (history.reference == reference)]
        values = own.pivot(index="date", columns="engine", values="value")
        if len(values) > 1 and values.any(axis=None):
            of_log = LOG_MEASURES.get(measure)
            chart = charts.lines(
                values.reindex(nights), board.colours, ticks, form=".1%" if of_log else ""
            )
            meaning = of_log.meaning if of_log else f"Against each night's own {reference}."
            drawn.append({"measure": measure, "meaning": meaning, "chart": chart})
    return drawn


def _outcomes(pairs: pd.DataFrame, engines: list[str]) -> pd.DataFrame:
    """Return how each engine, by row, did against each other."""
    outcomes = {a: {b: "" if a == b else UNDECIDED for b in engines} for a in engines}
    for pair in pairs[pairs.note.isna()].itertuples():
        for one, other in (pair.engine_a, pair.engine_b), (pair.engine_b, pair.engine_a):
            outcomes[one][other] = {one: "better", other: "worse"}.get(pair.winner, NO_DIFFERENCE)
    return pd.DataFrame.from_dict(outcomes, orient="index")


def _grid(figures: pd.DataFrame, by: str, engines: list[str]) -> tuple[pd.DataFrame, pd.Series]:
    values = figures.pivot(index="engine", columns=by, values="value").iloc[:, :MOST_MEASURES]
    others = sorted(set(values.index) - set(engines))
    values = values.reindex([*engines, *others]).dropna(how="all")[:MOST_ENGINES]
    lower = figures.groupby(by).lower_is_better.any()[values.columns]
    return values, values.min().where(lower, values.max())

"""One night's moves, from its lists and counts and those of the nights before."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import date
from functools import partial

import pandas as pd
import pyarrow as pa

from searchjury.changes.cells import CELLS, PLACE, WATCHED, list_cells, list_changes, traffic_cells
from searchjury.changes.terms import TERMS, query_terms
from searchjury.changes.verdicts import BETTER, QUIET, engine_moves, movers, query_moves, summed
from searchjury.crowd import Crowd
from searchjury.evaluation.grid import WHOLE
from searchjury.evaluation.pair_sums import CONSENSUS
from searchjury.evaluation.traffic_sums import FEEDBACK
from searchjury.flow import Flow, Part, Route, Sent
from searchjury.measures import Measure
from searchjury.measures.logged import LOG_MEASURES
from searchjury.relational import constant, join, total, where
from searchjury.sources import Source
from searchjury.usual import USUAL, most_shown

PAST = ["date", "engine", "measure", "same_queries", "verdict"]

_LISTS = Route("lists", pa.unify_schemas([PLACE, USUAL]), "query_id")
_GRADES = Route(
    "grades", pa.schema({"query_id": "string", "doc_id": "string", "grade": "float64"}), "query_id"
)
_CELLS = Route("cells", CELLS, "query_id")
_TONIGHT, _LAST_NIGHT = (Route(name, USUAL, "query_id") for name in ("tonight", "last night"))
_SUMS = Route("sums", summed(TERMS.empty_table()).schema)
_MOVERS = Route("movers", TERMS.append(pa.field("list_change", "float64")))
_CHANGED = Route(
    "changed", pa.schema({"engine": "string", "list_change": "float64", "lists": "int64"})
)


@dataclass(frozen=True)
class Headline:
    """The measure and the one reference that the lists of all nights are scored by."""

    measure: Measure
    reference: str
    grades: Source
    lists: Source
    """Rows of date, engine, query_id, segment, doc_ids and searches."""
    last_night: date
    crowd: Crowd = field(default_factory=Crowd)


def find_changes(
    day: date,
    headline: Headline | None,
    traffic: Source,
    past: pd.DataFrame,
    min_change: float,
    flow: Flow | None = None,
) -> pd.DataFrame:
    """Return the rows of `metric_changes`.

    `traffic` has dated counts per engine, query and segment, and `past` the columns `PAST` of
    earlier nights' moves. Once an engine's headline has moved, it is compared only with the nights
    from then on: a move is flagged once, and so is its undoing.
    """
    moved = (past.verdict != QUIET) & ~past.measure.isin(WATCHED)
    on_moves = moved.groupby([past.engine, past.date]).transform("any").to_numpy(bool)
    since = past[moved].groupby("engine").date.max().to_dict()
    lower = [name for name in WATCHED if LOG_MEASURES[name].lower_is_better]
    flow = flow or Flow()
    if headline:
        measure, crowd = headline.measure, headline.crowd
        lower += [measure.name] * measure.definition.lower_is_better
        flow, grades_of = crowd.read_grades(flow, headline.grades, _GRADES)
        flow = flow.read(headline.lists, partial(crowd.send, _LISTS))
        flow = flow.then(partial(_score, measure, grades_of, day, headline.last_night))
    flow = flow.read(traffic, lambda counts: _CELLS(traffic_cells(counts)))
    found = flow.then(partial(_compare, day, since)).collect()

    moves = engine_moves(found[_SUMS], past[~on_moves], lower, min_change)
    moves = moves.merge(_mean_changes(found[_CHANGED]), "left", ["engine", "segment"])
    rows = pd.concat([moves, query_moves(found[_MOVERS], moves)], ignore_index=True)
    rows["headline"] = ~rows.measure.isin(WATCHED)
    rows["reference"] = rows.headline.map({False: FEEDBACK, True: headline and headline.reference})
    # Tonight's lists voted on the consensus and the earlier ones did not, which flatters them.
    rows.loc[(rows.reference == CONSENSUS) & (rows.verdict == BETTER), "verdict"] = QUIET
    return rows


def _score(
    measure: Measure, grades_of: Callable[[Part], pa.Table], day: date, last_night: date, part: Part
) -> Sent:
    yield _CELLS, list_cells(part[_LISTS], grades_of(part), measure)
    yield _TONIGHT, most_shown(where(part[_LISTS], date=day))
    yield _LAST_NIGHT, most_shown(where(part[_LISTS], date=last_night))


def _compare(day: date, since: Mapping[str, date], part: Part) -> Sent:
    terms = query_terms(part[_CELLS], day, since)
    changed = list_changes(part[_TONIGHT], part[_LAST_NIGHT])
    yield _SUMS, summed(terms)
    yield _MOVERS, join(movers(terms), changed, ["engine", "query_id"], "left_outer")
    yield _CHANGED, total(constant(changed.drop_columns("query_id"), "lists", 1), ["engine"])


def _mean_changes(changed: pa.Table) -> pd.DataFrame:
    sums = total(changed, ["engine"]).to_pandas()
    return sums[["engine"]].assign(segment=WHOLE, list_change=sums.list_change / sums.lists)

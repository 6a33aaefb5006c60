"""One night's moves, from its lists and counts and those of the nights before."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import date

import pandas as pd

from searchjury.changes.cells import WATCHED, list_cells, list_changes, traffic_cells
from searchjury.changes.terms import query_terms
from searchjury.changes.verdicts import BETTER, QUIET, engine_moves, query_moves
from searchjury.evaluation.grid import WHOLE
from searchjury.evaluation.pair_sums import CONSENSUS
from searchjury.evaluation.traffic_sums import FEEDBACK
from searchjury.measures import Measure
from searchjury.measures.logged import LOG_MEASURES
from searchjury.relational import Frame, collect, total, union, where

PAST = ["date", "engine", "measure", "same_queries", "verdict"]


@dataclass(frozen=True)
class Headline:
    """The measure and the one reference that the lists of all nights are scored by."""

    measure: Measure
    reference: str
    grades: Frame
    lists: Frame
    """Rows of date, engine, query_id, segment, doc_ids and searches."""
    last_night: date


def find_changes(
    day: date,
    headline: Headline | None,
    traffic: Frame,
    past: pd.DataFrame,
    min_change: float,
    keep: Callable[[Frame], Frame] = lambda rows: rows,
) -> pd.DataFrame:
    """Return the rows of `metric_changes`.

    `traffic` has dated counts per engine, query and segment, and `past` the columns `PAST` of
    earlier nights' moves. Once an engine's headline has moved, it is compared only with the nights
    from then on: a move is flagged once, and so is its undoing.
    """
    moved = (past.verdict != QUIET) & ~past.measure.isin(WATCHED)
    on_moves = moved.groupby([past.engine, past.date]).transform("any").to_numpy(bool)
    cells = [traffic_cells(traffic)]
    lower = [name for name in WATCHED if LOG_MEASURES[name].lower_is_better]
    changed = None
    if headline:
        lists, measure = headline.lists, headline.measure
        cells.append(list_cells(lists, headline.grades, measure))
        lower += [measure.name] * measure.definition.lower_is_better
        changed = keep(list_changes(where(lists, date=day), where(lists, date=headline.last_night)))

    terms = keep(query_terms(union(cells), day, past[moved].groupby("engine").date.max().to_dict()))
    moves = engine_moves(terms, past[~on_moves], lower, min_change)
    if changed is not None:
        moves = moves.merge(_mean_changes(changed), "left", ["engine", "segment"])
    rows = pd.concat([moves, query_moves(terms, moves, changed)], ignore_index=True)
    rows["headline"] = ~rows.measure.isin(WATCHED)
    rows["reference"] = rows.headline.map({False: FEEDBACK, True: headline and headline.reference})
    # Tonight's lists voted on the consensus and the earlier ones did not, which flatters them.
    rows.loc[(rows.reference == CONSENSUS) & (rows.verdict == BETTER), "verdict"] = QUIET
    return rows


def _mean_changes(changed: Frame) -> pd.DataFrame:
    sums = collect(
        total(changed.select(["engine", "list_change", "lists"]), ["engine"])
    ).to_pandas()
    return sums[["engine"]].assign(segment=WHOLE, list_change=sums.list_change / sums.lists)

"""Lists and traffic counts as one kind of row: a measure's sums on one query in one night."""

import numpy as np
import pyarrow as pa

from searchjury.arrays import flatten, ranks
from searchjury.correlation import ratio
from searchjury.evaluation.reference import Reference
from searchjury.evaluation.scoring import unpack
from searchjury.evaluation.unjudged import top_depth
from searchjury.frames import apply, is_spark
from searchjury.measures import Measure, parse
from searchjury.measures.logged import LOG_MEASURES
from searchjury.relational import Frame, gather, join, renamed, total
from searchjury.usual import most_shown

WATCHED = ("Abandonment", "ZeroResults", "Conversion")
"""The measures of the log that are watched beside the headline."""
COUNTS = sorted({name for watched in WATCHED for name in LOG_MEASURES[watched][:2]})

_PLACE = pa.schema(
    {"date": pa.date32()} | dict.fromkeys(["engine", "query_id", "segment"], pa.string())
)
_KEYS = [*_PLACE.names, "measure"]
_SUMS = ["searches", "sum", "squares", "judged"]
_CELLS = pa.schema([*_PLACE, ("measure", pa.string()), *((name, pa.float64()) for name in _SUMS)])
_LIST_CHANGES = pa.schema(
    {
        "engine": pa.string(),
        "query_id": pa.string(),
        "list_change": pa.float64(),
        "lists": pa.int64(),
    }
)


def list_cells(lists: Frame, grades: Frame, measure: Measure) -> Frame:
    """Score dated lists, whose query has grades. A run's list counts as one search."""

    def score(rows: pa.Table, reference: Reference) -> pa.Table:
        rows, query = reference.cover(rows)
        judged = reference.judge(rows["doc_ids"], query)
        values, page = measure(judged), judged.top(top_depth(measure))
        share = 1 - ratio(page.lengths - page.count(), page.lengths)
        searches = rows["searches"].fill_null(1).to_numpy()
        sums = searches * np.array([np.ones(len(rows)), values, values**2, share])
        return _cells(rows, measure.name, *sums)

    if not is_spark(lists):
        return score(lists, Reference.of(grades))
    graded = join(lists, gather(grades, ["query_id"]), ["query_id"])
    return total(apply(lambda rows: score(rows, unpack(rows, "rows")), graded, _CELLS), _KEYS)


def traffic_cells(traffic: Frame) -> Frame:
    """Turn dated counts per query into cells of the watched measures of the log."""

    def kernel(rows: pa.Table) -> pa.Table:
        cells = []
        for name in WATCHED:
            counted, among = (rows[count].to_numpy() for count in LOG_MEASURES[name][:2])
            cells.append(_cells(rows, name, among, counted, counted, among).filter(among > 0))
        return pa.concat_tables(cells)

    return apply(kernel, traffic, _CELLS)


def list_changes(tonight: Frame, before: Frame) -> Frame:
    """Return each engine and query's `list_change`: 1 less the RBO of its usual lists."""

    def kernel(rows: pa.Table) -> pa.Table:
        doc_ids, offsets = flatten(rows["earlier"])
        numbers = np.arange(len(rows))
        earlier = Reference(pa.array(numbers), doc_ids, 1 / ranks(offsets), offsets)
        lists = earlier.judge(rows["doc_ids"], numbers)
        overlap = np.where(lists.lengths + np.diff(offsets), parse("RBO")(lists), 1)
        rows = rows.append_column("lists", pa.repeat(1, len(rows)))
        return rows.append_column("list_change", pa.array(1 - overlap.round(12)))

    keys = ["engine", "query_id"]
    earlier = renamed(most_shown(before).select([*keys, "doc_ids"]), "doc_ids", "earlier")
    return apply(kernel, join(most_shown(tonight), earlier, keys), _LIST_CHANGES)


def _cells(rows: pa.Table, measure: str, *sums: np.ndarray) -> pa.Table:
    columns = [*rows.select(_PLACE.names).columns, pa.repeat(measure, len(rows)), *sums]
    return pa.table(columns, _CELLS.names).cast(_CELLS)

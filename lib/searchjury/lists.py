"""Ranked lists: one Arrow row per list, with `doc_ids` and `scores` best first."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from searchjury.arrays import Bools, Column, Floats, Ints, encode, nest, offsets_of, owners, whole
from searchjury.twins import twins

# Results are hashed this many at a time, so that the work stays in the processor's cache.
_SLICE_RESULTS = 1 << 15
TASK_RESULTS = 1 << 19

T = TypeVar("T")


def rank_results(results: pa.Table, keys: Sequence[str] = ("engine", "query_id")) -> pa.Table:
    """Turn rows of `keys`, `doc_id`, `score` into rows of `keys`, `doc_ids`, `scores`, `repeats`.

    The order is trec_eval's: falling score, then falling document id. A document listed twice
    keeps its best place, and `repeats` counts the rows dropped for that.
    """
    offsets, grouping = group_rows(results, keys)
    if grouping is not None:
        results = results.take(grouping)
    lists = results.select(keys).take(offsets[:-1])
    return rank_lists(lists, results["doc_id"], whole(results["score"]).to_numpy(), offsets)


def rank_lists(lists: pa.Table, doc_ids: Column, scores: Floats, offsets: Ints) -> pa.Table:
    """Do what `rank_results` does, for results that are cut into lists already, one per row."""

    def rank(first: int, last: int) -> pa.Table:
        start, end = offsets[first], offsets[last]
        ids, values, cuts = (
            whole(doc_ids[start:end]),
            scores[start:end],
            offsets[first : last + 1] - start,
        )
        order = best_first(ids, values, cuts)
        if order is not None:
            ids, values = ids.take(order), values[order]
        repeated = repeats(ids, cuts)
        dropped = np.zeros(last - first, dtype=np.int64)
        if repeated.any():
            dropped = np.bincount(owners(cuts)[repeated], minlength=last - first)
            ids, values, cuts = ids.filter(~repeated), values[~repeated], cuts - offsets_of(dropped)
        return pa.table(
            [*lists[first:last].columns, nest(ids, cuts), nest(values, cuts), dropped],
            [*lists.column_names, "doc_ids", "scores", "repeats"],
        )

    return pa.concat_tables(in_threads(rank, slices(offsets, TASK_RESULTS) or [(0, 0)]))


def in_threads(work: Callable[..., T], tasks: Sequence[tuple]) -> list[T]:
    """Return the work's result for each tuple of arguments. Arrow and NumPy release the GIL."""
    if len(tasks) < 2:
        return [work(*task) for task in tasks]
    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        return list(pool.map(lambda task: work(*task), tasks))


def group_rows(rows: pa.Table, keys: Sequence[str]) -> tuple[Ints, Ints | None]:
    """Return the offsets of the groups of equal keys, and the order that makes each adjacent.

    The order is None where they are adjacent already. Groups come in order of first appearance.
    """
    starts_stretch = np.zeros(len(rows) + 1, dtype=bool)
    starts_stretch[0] = starts_stretch[-1] = True
    for key in keys:
        column = whole(rows[key])
        differs = pc.not_equal(column[1:], column[:-1])
        differs = differs.fill_null(True) if differs.null_count else differs
        starts_stretch[1:-1] |= differs.to_numpy(zero_copy_only=False)
    offsets = starts_stretch.nonzero()[0]
    groups = key_numbers(rows.select(keys).take(offsets[:-1]), keys)
    if len(groups) == 0 or groups[-1] == len(groups) - 1:
        return offsets, None
    group_of_row = np.repeat(groups, np.diff(offsets))
    return offsets_of(np.bincount(group_of_row)), np.argsort(group_of_row, kind="stable")


def key_numbers(rows: pa.Table, keys: Sequence[str]) -> Ints:
    """Return a number for each row's keys, counted from 0 in order of first appearance."""
    numbers, _ = encode(rows[keys[0]])
    for key in keys[1:]:
        codes, distinct = encode(rows[key])
        numbers, _ = encode(pa.array(numbers * len(distinct) + codes))
    return numbers


def repeats(doc_ids: pa.Array, offsets: Ints) -> Bools:
    """Mark each result whose document stands earlier in the same list."""
    repeated = np.zeros(len(doc_ids), dtype=bool)
    for first, last in slices(offsets):
        start, end = offsets[first], offsets[last]
        later, _ = twins(doc_ids[start:end], owners(offsets[first : last + 1]))
        repeated[start + later] = True
    return repeated


def slices(offsets: Ints, size: int = _SLICE_RESULTS) -> list[tuple[int, int]]:
    """Cut lists into ranges (first, past the last) that hold about `size` values each."""
    cuts = offsets.searchsorted(np.arange(size, offsets[-1], size))
    return list(pairwise(sorted({0, *cuts.tolist(), len(offsets) - 1})))


def best_first(doc_ids: pa.Array, scores: Floats, offsets: Ints) -> Ints | None:
    """Return the order that ranks every list, or None where all are ranked already."""
    continues = np.ones(len(scores) + 1, dtype=bool)
    continues[offsets] = False
    same_list = continues[1:-1]
    if not (same_list & (scores[1:] >= scores[:-1])).any():
        return None
    order = np.arange(len(scores))
    if (same_list & (scores[1:] > scores[:-1])).any():
        for first, last in slices(offsets):
            start, end = offsets[first], offsets[last]
            lists = owners(offsets[first : last + 1])
            order[start:end] = start + np.lexsort((-scores[start:end], lists))
        scores = scores[order]
    # Ids are compared only among tied results, which are few.
    continues_tie = np.append(False, same_list & (scores[1:] == scores[:-1]))
    tied = np.flatnonzero(continues_tie | np.append(continues_tie[1:], False))
    ties = pa.table({"tie": np.cumsum(~continues_tie[tied]), "id": doc_ids.take(order[tied])})
    by_id = pc.sort_indices(ties, [("tie", "ascending"), ("id", "descending")])
    order[tied] = order[tied][by_id.to_numpy()]
    return order

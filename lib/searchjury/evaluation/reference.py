"""A reference's grades, packed per query, and the look-up of ranked results in them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from searchjury.arrays import (
    Column,
    Floats,
    Ints,
    encode,
    flatten,
    offsets_of,
    owners,
    ranks,
    whole,
)
from searchjury.lists import group_rows, in_threads, slices
from searchjury.measures import JudgedLists

_TASK_RESULTS = 1 << 19


@dataclass(frozen=True, eq=False)
class Reference:
    """Query i has the judgments from `offsets[i]` to `offsets[i + 1]`, one per document."""

    query_ids: pa.Array
    doc_ids: pa.Array
    grades: Floats
    offsets: Ints

    @classmethod
    def of(cls, judgments: pa.Table) -> "Reference":
        """Pack rows of query_id, doc_id and grade."""
        offsets, order = group_rows(judgments, ["query_id"])
        rows = judgments if order is None else judgments.take(order)
        query_ids = whole(rows["query_id"]).take(offsets[:-1])
        return cls(query_ids, whole(rows["doc_id"]), whole(rows["grade"]).to_numpy(), offsets)

    @cached_property
    def ideal(self) -> JudgedLists:
        """The best possible list of each query."""
        return JudgedLists.perfect(self.grades, self.offsets)

    def cover(self, lists: pa.Table) -> tuple[pa.Table, Ints]:
        """Return the lists whose query is judged, and the numbers of those queries."""
        query = whole(pc.index_in(lists["query_id"], self.query_ids))
        if query.null_count:
            lists, query = lists.filter(query.is_valid()), query.drop_null()
        return lists, query.to_numpy().astype(np.int64)

    def judge(self, doc_ids: Column, query: Ints, depth: int | None = None) -> JudgedLists:
        """Return these lists of these queries with their grades, cut at `depth`."""
        return self.match(doc_ids, query, depth)[0]

    def match(self, doc_ids: Column, query: Ints, depth: int | None) -> tuple[JudgedLists, Ints]:
        """Return what `judge` does, and the number of the judgment behind each grade."""
        full = pc.list_value_length(doc_ids).fill_null(0).to_numpy().astype(np.int64)
        lengths = full if depth is None else np.minimum(full, depth)
        offsets = offsets_of(lengths)

        def find(first: int, last: int) -> list[tuple[Ints, Ints]]:
            ids, cuts = flatten(doc_ids[first:last])
            kept = offsets[first : last + 1] - offsets[first]
            if kept[-1] < cuts[-1]:
                ids = ids.take(cuts[owners(kept)] + ranks(kept) - 1)
            found = []
            for a, b in slices(kept):
                results = ids[kept[a] : kept[b]]
                place, judgment = self._find(
                    results, lengths[first + a : first + b], query[first + a : first + b]
                )
                found.append((place + offsets[first + a], judgment))
            return found

        none = np.zeros(0, dtype=np.int64)
        parts = [part for task in in_threads(find, slices(offsets, _TASK_RESULTS)) for part in task]
        place, judgment = (np.concatenate(side) for side in zip((none, none), *parts, strict=True))
        owner = owners(np.searchsorted(place, offsets))
        rank = place - offsets[owner] + 1
        return JudgedLists(lengths, owner, rank, self.grades[judgment], query, self.ideal), judgment

    def _find(self, results: pa.Array, lengths: Ints, query: Ints) -> tuple[Ints, Ints]:
        """Return the places of the judged results, and their judgments.

        Only these lists' queries are hashed, so that the table stays in the processor's cache.
        """
        queries, local = np.unique(query, return_inverse=True)
        sizes = self.offsets[queries + 1] - self.offsets[queries]
        cuts = offsets_of(sizes)
        judgments = np.arange(cuts[-1]) + np.repeat(self.offsets[queries] - cuts[:-1], sizes)
        codes, distinct = encode(self.doc_ids.take(judgments))
        found = pc.index_in(results, distinct)
        place = np.flatnonzero(found.is_valid().to_numpy(zero_copy_only=False))
        keys = owners(cuts) * len(distinct) + codes
        wanted = np.repeat(local * len(distinct), lengths)[place] + found.drop_null().to_numpy()
        order = np.argsort(keys)
        at = order[np.minimum(np.searchsorted(keys[order], wanted), len(keys) - 1)]
        hit = keys[at] == wanted
        return place[hit], judgments[at[hit]]

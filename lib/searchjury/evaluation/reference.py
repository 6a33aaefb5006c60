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
    flatten,
    lengths_of,
    offsets_of,
    owners,
    ranks,
    whole,
)
from searchjury.lists import TASK_RESULTS, group_rows, in_threads, slices
from searchjury.measures import JudgedLists
from searchjury.twins import twins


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
        lengths = lengths_of(doc_ids)
        lengths = lengths if depth is None else np.minimum(lengths, depth)
        offsets, sizes = offsets_of(lengths), self.ideal.lengths[query]
        # Adjacent lists of one query share its judgments.
        sizes[1:][query[1:] == query[:-1]] = 0
        work = offsets_of(lengths + sizes)

        def find(first: int, last: int) -> list[tuple[Ints, Ints]]:
            ids, cuts = flatten(doc_ids[first:last])
            kept = offsets[first : last + 1] - offsets[first]
            if kept[-1] < cuts[-1]:
                ids = ids.take(cuts[owners(kept)] + ranks(kept) - 1)
            found = []
            for a, b in slices(work[first : last + 1] - work[first]):
                own = slice(first + a, first + b)
                place, judgment = self._find(ids[kept[a] : kept[b]], lengths[own], query[own])
                found.append((place + offsets[own.start], judgment))
            return found

        parts = [part for task in in_threads(find, slices(work, TASK_RESULTS)) for part in task]
        parts = parts or [(lengths, lengths)]
        place, judgment = (np.concatenate(side) for side in zip(*parts, strict=True))
        owner = owners(place.searchsorted(offsets))
        rank = place - offsets[owner] + 1
        return JudgedLists(lengths, owner, rank, self.grades[judgment], query, self.ideal), judgment

    def _find(self, results: pa.Array, lengths: Ints, query: Ints) -> tuple[Ints, Ints]:
        """Return the places of the judged results, and their judgments."""
        queries = np.unique(query)
        sizes = self.ideal.lengths[queries]
        cuts = offsets_of(sizes)
        judgments = np.arange(cuts[-1]) + (self.offsets[queries] - cuts[:-1]).repeat(sizes)
        ids = pa.concat_arrays([self.doc_ids.take(judgments), results])
        groups = np.concatenate([queries, query]).repeat(np.concatenate([sizes, lengths]))
        later, first = twins(ids, groups)
        twin = np.full(len(ids), len(ids))
        twin[later] = first
        (place,) = (twin[len(judgments) :] < len(judgments)).nonzero()
        return place, judgments[twin[place + len(judgments)]]

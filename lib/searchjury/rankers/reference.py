"""Measuring orders of pooled documents against one source of labels."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from searchjury.arrays import Bools, Floats, Ints, offsets_of
from searchjury.measures import JudgedLists, parse
from searchjury.pools import Pools, Votes

DECIDING = "nDCG@10"


@dataclass(frozen=True)
class Reference:
    """One source of labels, laid over the pools."""

    name: str
    pools: Pools
    grades: Floats
    """Per document of the pools."""
    ideal: JudgedLists
    """Per query, all its labels, also those of documents outside its pool."""

    @classmethod
    def of(cls, name: str, pools: Pools, labels: pa.Table) -> "Reference":
        """Lay labels (query_id, doc_id, grade) over the pools."""
        queries = pc.index_in(labels["query_id"], pools.query_ids).fill_null(-1).to_numpy()
        order = np.argsort(queries)[np.sum(queries < 0) :]
        offsets = offsets_of(np.bincount(queries[order], minlength=len(pools.query_ids)))
        ideal = JudgedLists.perfect(labels["grade"].to_numpy()[order], offsets)
        return cls(name, pools, pools.grades_from(labels), ideal)

    @cached_property
    def labelled(self) -> Bools:
        """Per query, whether it has a label."""
        return self.ideal.lengths > 0

    def of_scores(self, scores: Floats) -> dict[str, Floats]:
        """Return each measure of each query, ranked by these scores; NaN where there is none."""
        pools = self.pools
        values = self._measure(pools.order(scores), pools.offsets, np.arange(len(self.ideal)))
        ranked = pools.any(~np.isnan(scores))
        return {name: np.where(ranked, each, np.nan) for name, each in values.items()}

    def of_lists(self, votes: Votes) -> dict[str, Floats]:
        """Return each measure of each of these lists of the pools; NaN where there is none."""
        return self._measure(votes.documents, votes.offsets, votes.queries)

    def _measure(self, documents: Ints, offsets: Ints, queries: Ints) -> dict[str, Floats]:
        lists = JudgedLists.of(self.grades[documents], offsets, self.ideal.take(queries))
        ordered = self.pools.differ(self.grades)
        defined = {DECIDING: self.labelled, "AP": self.labelled, "Spearman": ordered}
        return {
            name: np.where(known[queries], parse(name)(lists), np.nan)
            for name, known in defined.items()
        }

"""Fusions that give each vote points by its rank alone."""

from dataclasses import dataclass

from searchjury.arrays import Floats
from searchjury.pools import Pools
from searchjury.rankers.base import Model, Ranker


@dataclass(frozen=True)
class Rrf(Ranker):
    """Reciprocal rank fusion: Σ 1 / (k + rank)."""

    k: float = 60

    def score(self, model: Model, pools: Pools) -> Floats:
        return pools.total(1 / (self.k + pools.votes.ranks))


def rrf(pools: Pools) -> Floats:
    """Return the scores of plain RRF, which other methods fall back on."""
    return Rrf().score({}, pools)

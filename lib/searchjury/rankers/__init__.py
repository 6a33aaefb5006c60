"""Every way to rank a pool of documents, by name: fusions, rules and boosters."""

from dataclasses import fields
from importlib import import_module
from typing import TYPE_CHECKING, Any

from searchjury.errors import UsageError, unknown

if TYPE_CHECKING:
    from searchjury.rankers.base import Ranker

# Classes load on first use, so that checking a name in the settings imports nothing heavy.
METHODS = {
    "rrf": "rankers.rank_fusions.Rrf",
    "rankboost": "boosting.rankboost.RankBoost",
    "adarank": "boosting.adarank.AdaRank",
    "ss_rankboost": "boosting.rankboost.SSRankBoost",
    "ss_adarank": "boosting.propagation.SSAdaRank",
    "semi_supervised": "boosting.semi_supervised.SemiSupervised",
}


def ranker(method: str, /, **parameters: Any) -> "Ranker":
    """Return the method's ranker. Its parameters are the fields of its class."""
    if method not in METHODS:
        raise unknown("method", method, METHODS)
    module, _, name = METHODS[method].rpartition(".")
    kind = getattr(import_module(f"searchjury.{module}"), name)
    known = [field.name for field in fields(kind)]
    for parameter in parameters:
        if not known:
            raise UsageError(f"{method} takes no parameters")
        if parameter not in known:
            raise unknown(f"{method} parameter", parameter, known)
    return kind(**parameters)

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
    "rules": "rankers.rules.Rules",
    "rough_set": "rankers.rough_set.RoughSet",
    "isr": "rankers.rank_fusions.Isr",
    "rbc": "rankers.rank_fusions.Rbc",
    "borda": "rankers.rank_fusions.Borda",
    "condorcet": "rankers.majority.Condorcet",
    "mc4": "rankers.majority.Mc4",
    "comb_sum": "rankers.score_fusions.CombSum",
    "comb_mnz": "rankers.score_fusions.CombMnz",
    "comb_anz": "rankers.score_fusions.CombAnz",
    "comb_max": "rankers.score_fusions.CombMax",
    "comb_min": "rankers.score_fusions.CombMin",
    "comb_med": "rankers.score_fusions.CombMed",
    "wsum": "rankers.score_fusions.WeightedSum",
    "posfuse": "rankers.hit_rates.PosFuse",
    "probfuse": "rankers.hit_rates.ProbFuse",
    "lambdamart": "rankers.lambdamart.LambdaMart",
    "rankboost": "boosting.rankboost.RankBoost",
    "adarank": "boosting.adarank.AdaRank",
    "ss_rankboost": "boosting.rankboost.SSRankBoost",
    "ss_adarank": "boosting.propagation.SSAdaRank",
    "ss_lambdamart": "boosting.propagation.SSLambdaMart",
    "semi_supervised": "boosting.semi_supervised.SemiSupervised",
}

# Other tools' spellings. Case, hyphens and underscores do not matter.
_SPELLINGS = (
    {name.replace("_", ""): name for name in METHODS}
    | {name.removeprefix("comb_"): name for name in METHODS if name.startswith("comb_")}
    | {"bordafuse": "borda", "weightedsum": "wsum"}
)


def canonical(method: str) -> str:
    """Return the method's name as `METHODS` has it."""
    spelling = method.casefold().replace("_", "").replace("-", "")
    if spelling not in _SPELLINGS:
        raise unknown("method", method, METHODS)
    return _SPELLINGS[spelling]


def ranker(method: str, /, **parameters: Any) -> "Ranker":
    """Return the method's ranker. Its parameters are the fields of its class."""
    module, _, name = METHODS[canonical(method)].rpartition(".")
    kind = getattr(import_module(f"searchjury.{module}"), name)
    if not parameters:
        return kind()
    known = [field.name for field in fields(kind)]
    if not known:
        raise UsageError(f"{method} takes no parameters")
    for parameter in parameters.keys() - known:
        raise unknown(f"{method} parameter", parameter, known)

    from pydantic import TypeAdapter, ValidationError

    try:
        return TypeAdapter(kind).validate_python(parameters)
    except ValidationError as error:
        fault = error.errors()[0]
        raise UsageError(f"{method} parameter {fault['loc'][0]}: {fault['msg']}") from error

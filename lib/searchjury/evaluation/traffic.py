"""Measures of the log, and A/B tests on them with errors clustered by user."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from scipy import special

from searchjury.arrays import Floats
from searchjury.correlation import ratio
from searchjury.evaluation.grid import WHOLE
from searchjury.evaluation.statistics import Estimate
from searchjury.measures.logged import LOG_MEASURES

SPLIT_LEVEL = 0.001
_NEARLY_EVEN = 0.1


def log_figures(sums: pd.DataFrame) -> pd.DataFrame:
    """Return one row per measure, segment and engine, from what `user_sums` gives."""
    rows = sums[(sums.engine_a == sums.engine_b) & (sums.users > 0)].reset_index(drop=True)
    value, variance, users = (rows[name].to_numpy() for name in ("counted", "products", "users"))
    value = value / rows.among.to_numpy()
    # A few heavy users leave the variance as uncertain as a few users would.
    freedom = np.minimum(ratio(variance**2, rows.product_squares.to_numpy() / 3), users - 1)
    freedom = np.where(users > 1, np.where(variance > 0, np.maximum(freedom, 1), users - 1), np.nan)
    estimate = Estimate(value, np.where(users > 1, variance, np.nan), freedom)
    kinds = [LOG_MEASURES[name] for name in rows.measure]
    low, high = np.where(
        [kind.is_share for kind in kinds], _wilson(estimate, users), estimate.interval()
    )
    return rows[["reference", "measure", "segment", "users"]].assign(
        engine=rows.engine_a,
        **estimate._asdict(),
        ci_low=low,
        ci_high=high,
        traffic_weighted_value=value,
        lower_is_better=np.array([kind.lower_is_better for kind in kinds], dtype=bool),
    )


def clustered_tests(sums: pd.DataFrame, split: pd.DataFrame) -> pd.DataFrame:
    """Return one row per measure, segment and pair, ready for `decide`.

    Where `check_split` found that the users did not split as planned, every test is undecided.
    """
    keys, figures = ["reference", "measure", "segment"], log_figures(sums)
    rows = figures.merge(figures, on=[*keys, "lower_is_better"], suffixes=("_a", "_b"))
    keys += ["engine_a", "engine_b"]
    rows = rows[rows.engine_a < rows.engine_b].merge(sums[[*keys, "products"]], "left", keys)
    a, b = (Estimate(*(rows[f"{f}_{side}"].to_numpy() for f in Estimate._fields)) for side in "ab")
    # A user who met both engines moves both values.
    gap = a.plus(b._replace(value=-b.value), -rows.products.fillna(0).to_numpy())
    low, high = gap.interval()
    rows = rows.assign(difference=gap.value, ci_low=low, ci_high=high, p_value=gap.p_value())
    mismatch = (split.planned & (split.p_value < SPLIT_LEVEL)).any()
    note = "the users did not split as planned" if mismatch else None
    return rows.assign(
        note=note, **dict.fromkeys(["objection", "wins", "losses", "ties", "queries"])
    )


def check_split(sums: pd.DataFrame, planned: Mapping[str, float]) -> pd.DataFrame:
    """Return each engine's users, `share`, `expected_share` and the split's chi-squared `p_value`.

    With no plan, a split that is nearly even is tested against an even one, and others are not.
    """
    own = (sums.engine_a == sums.engine_b) & (sums.segment == WHOLE) & (sums.measure == "CTR")
    users = sums[own].set_index("engine_a").users.rename_axis("engine").sort_index()
    users = users.reindex(sorted(planned), fill_value=0) if planned else users
    plan = pd.Series(planned or 1.0, users.index, float)
    rows = pd.DataFrame(
        {"users": users, "share": users / users.sum(), "expected_share": plan / plan.sum()}
    )
    expected = rows.expected_share * users.sum()
    rows["p_value"] = special.chdtrc(
        len(rows) - 1, ((users - expected) ** 2 / expected).sum(skipna=False)
    )
    if not planned and ((users / expected - 1).abs() > _NEARLY_EVEN).any():
        rows[["expected_share", "p_value"]] = np.nan
    return rows.assign(planned=bool(planned)).reset_index()


def _wilson(share: Estimate, users: Floats) -> tuple[Floats, Floats]:
    """Return Wilson's interval at the sample size that the variance implies, else the users'."""
    p = np.clip(share.value, 0, 1)
    pull = share.quantile() ** 2 * np.where(
        share.variance > 0, ratio(share.variance, p * (1 - p)), 1 / users
    )
    reach = np.sqrt(pull * p * (1 - p) + pull**2 / 4)
    low, high = ((p + pull / 2 + side * reach) / (1 + pull) for side in (-1, 1))
    return np.clip(low, 0, p), np.clip(high, p, 1)

"""From the queries' terms to each engine's move, its noise, and the queries behind it."""

from collections.abc import Collection

import numpy as np
import pandas as pd
import pyarrow as pa

from searchjury.changes.terms import KEYS, SUMS
from searchjury.evaluation.grid import WHOLE
from searchjury.evaluation.statistics import LEVEL, Estimate, holm
from searchjury.relational import top, total, where

WORSE, BETTER, QUIET = "worse", "better", "no clear change"
MOVERS = 25
"""How many queries are named for one engine and measure."""
_MIN_HISTORY = 3
_SERIES = ["engine", "measure"]


def summed(terms: pa.Table) -> pa.Table:
    """Return all that `engine_moves` needs of some terms: their sums over the queries."""
    keys = [*KEYS, "direction"]
    return total(terms.select([*keys, *SUMS]), keys)


def movers(terms: pa.Table) -> pa.Table:
    """Return all that `query_moves` needs of some terms: the weightiest in each direction."""
    return top(where(terms, segment=WHOLE), [*_SERIES, "direction"], "impact", "query_id", MOVERS)


def engine_moves(
    terms: pa.Table, history: pd.DataFrame, lower_is_better: Collection[str], min_change: float
) -> pd.DataFrame:
    """Return one row per engine, measure and segment. Those of the whole have a verdict.

    `history` has the `same_queries` of each engine and measure on earlier, quiet nights.
    """
    parts = summed(terms).to_pandas()
    sums = parts.groupby(KEYS)[SUMS].sum().query("weight > 0 and weight_before > 0")
    rows = _figures(sums, sums.weight).reset_index()
    usual = history.assign(square=history.same_queries**2).groupby(_SERIES).square
    usual = usual.mean()[usual.size() >= _MIN_HISTORY].reindex(sums.index.droplevel("segment"))
    variance = np.fmax((_noise(parts, sums) / sums.weight**2).to_numpy(), usual.to_numpy(float))
    freedom = (sums.shared - 1).where(sums.shared > 1).to_numpy()
    move = Estimate(rows.same_queries.to_numpy(), variance, freedom)
    whole = rows.segment == WHOLE
    rows["ci_low"], rows["ci_high"] = move.interval()
    rows["p_adjusted"] = holm(np.where(whole & (variance > 0), move.p_value(), np.nan))
    clear = (rows.p_adjusted < LEVEL) & (rows.same_queries.abs() >= min_change * rows.before.abs())
    downhill = np.where(rows.measure.isin(lower_is_better), 1, -1)
    fell = rows.same_queries * downhill > 0
    verdict = pd.Series(np.where(fell, WORSE, BETTER)).where(clear, QUIET)
    direction = np.where(verdict == BETTER, -downhill, downhill)
    return rows.assign(verdict=verdict.where(whole), direction=direction)


def query_moves(terms: pa.Table, moves: pd.DataFrame) -> pd.DataFrame:
    """Return the queries that lost most, times their searches; where the engine got better, gained.

    A query's `same_queries` is its part of the engine's.
    """
    engines = moves.assign(whole=moves.weight)
    rows = movers(terms).to_pandas()
    rows = rows.merge(engines[[*KEYS, "direction", "whole"]], on=[*KEYS, "direction"])
    named = rows.filter([*KEYS, "query_id", "list_change"])
    return named.join(_figures(rows, rows.whole).drop(columns="query_mix"))


def _figures(sums: pd.DataFrame, weight: pd.Series) -> pd.DataFrame:
    value, before = sums["sum"] / sums.weight, sums.sum_before / sums.weight_before
    return pd.DataFrame(
        {
            "value": value,
            "before": before,
            "change": value - before,
            "same_queries": sums.gain / weight,
            "query_mix": value - before - sums.gain / weight,
            "judged_share": sums.judged / sums.weight,
            "judged_share_before": sums.judged_before / sums.weight_before,
            "queries": sums.shared.astype(int),
            "searches": sums.searches.astype(int),
            "weight": weight,
        }
    )


def _noise(parts: pd.DataFrame, sums: pd.DataFrame) -> pd.Series:
    """Return the variance of the summed gain: that of the searches, or of the queries if greater.

    A fault in some queries would swell the plain variance between queries and so hide itself.
    So it is measured on the queries that did not move the engine's way, and doubled. The root
    of the fourth powers is added, so that one or two queries cannot make a move alone.
    """
    parts = parts.merge((sums.gain / sums.weight).rename("mean").reset_index(), on=KEYS)
    others = parts[parts.direction != np.sign(parts["mean"])]
    mean = others["mean"]
    squares = others.gain_squares - 2 * mean * others.gain_weights + mean**2 * others.weight_squares
    opposed = others.assign(squares=squares).groupby(KEYS).squares.sum()
    between = 2 * opposed.reindex(sums.index, fill_value=0) + np.sqrt(sums.gain_fourths)
    return np.maximum(between, sums.sampling)

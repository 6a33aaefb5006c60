"""Sums of the log's counts, over queries and over users. They add up over any partitioning.

A row of counts has engine, segment, a query_id or a user_key, and the counts of `engine_traffic`.
"""

from functools import partial

import numpy as np
import pyarrow as pa

from searchjury import frames
from searchjury.arrays import Floats, Ints
from searchjury.correlation import ratio
from searchjury.evaluation.scoring import QUERY_VALUES
from searchjury.evaluation.segments import (
    PAIR_KEYS,
    pair_schema,
    per_segment,
    sum_over_pairs,
    with_whole,
)
from searchjury.measures.logged import LOG_MEASURES
from searchjury.relational import Frame, collect, constant, gather, join, names, total

FEEDBACK = "feedback"
_KEYS = ["segment", "engine"]
_SUMS = ("users", "counted", "among", "products", "product_squares")


def query_counts(counts: Frame) -> pa.Table:
    """Return how many `queries` each engine was asked in each segment."""
    schema = pa.schema(dict.fromkeys(_KEYS, pa.string()) | {"queries": pa.int64()})

    def kernel(gathered: pa.Table) -> pa.Table:
        rows = per_segment(gathered, "query_id").select(_KEYS)
        return total(rows.append_column("queries", pa.repeat(1, len(rows))), _KEYS)

    asked = gather(counts.select(["query_id", *_KEYS]), ["query_id"])
    return collect(total(frames.apply(kernel, asked, schema), _KEYS))


def log_query_values(counts: Frame) -> Frame:
    """Return one row per engine, query and measure of the log that is defined there."""

    def kernel(rows: pa.Table) -> pa.Table:
        counted, among = _fractions(rows)
        row, measure = np.nonzero(among)
        values = {
            "measure": pa.array(LOG_MEASURES).take(measure),
            "value": counted[row, measure] / among[row, measure],
            "searches": among[row, measure],
        }
        keys = {key: rows[key].take(row) for key in ("engine", "query_id")}
        return constant(pa.table(keys | values), "reference", FEEDBACK)

    counts = counts.select([name for name in names(counts) if name != "segment"])
    return frames.apply(kernel, total(counts, ["engine", "query_id"]), QUERY_VALUES)


def user_sums(counts: Frame) -> pa.Table:
    """Return the sums over users per measure, segment and pair.

    `products` sums the products of a user's pull on the two engines' values: a covariance.
    """
    totals = collect(total(counts.select([n for n in names(counts) if n != "user_key"]), _KEYS))
    totals, users = total(with_whole(totals), _KEYS), gather(counts, ["user_key"])
    return collect(
        total(frames.apply(partial(_sums, totals), users, pair_schema(_SUMS)), PAIR_KEYS)
    )


def _sums(totals: pa.Table, users: pa.Table) -> pa.Table:
    rows = constant(per_segment(users, "user_key"), "reference", FEEDBACK)
    counted, among = _fractions(rows)
    all_counted, all_among = _fractions(join(rows.select(_KEYS), totals, _KEYS, "left_outer"))
    # How far the value moves if the user is left out. Unlike the usual residual, this does not
    # shrink for a user so heavy as to draw the value to themselves.
    pull = ratio(counted - among * ratio(all_counted, all_among), all_among - among)

    def terms(a: Ints, b: Ints, same: bool) -> dict[str, Floats]:
        products = pull[a] * pull[b]
        own = {"users": np.sign(among[a]), "counted": counted[a], "among": among[a]}
        return own | {"products": products, "product_squares": products**2}

    return sum_over_pairs(rows, list(LOG_MEASURES), terms)


def _fractions(rows: pa.Table) -> tuple[Floats, Floats]:
    """Return each measure's numerator and denominator, as matrices of rows by measures."""

    def matrix(columns: list[str]) -> Floats:
        return np.stack([rows[name].fill_null(0).to_numpy() for name in columns], 1, dtype=float)

    kinds = LOG_MEASURES.values()
    return matrix([kind.counted for kind in kinds]), matrix([kind.among for kind in kinds])

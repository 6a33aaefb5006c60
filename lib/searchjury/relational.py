"""The few relational steps between kernels, on Arrow tables and on Spark frames alike.

With `frames.apply`, they let one pipeline run in process or on a cluster. Null keys make a group
in `total`, and must not be given to the other steps.
"""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from searchjury.arrays import flatten, nest, owners, ranks, whole
from searchjury.frames import Kernel, apply, is_spark
from searchjury.lists import group_rows

Frame = Any
"""An Arrow table or a Spark DataFrame."""


def names(rows: Frame) -> list[str]:
    """Return the names of the columns."""
    return list(rows.schema.names)


def collect(rows: Frame) -> pa.Table:
    """Return a frame of bounded size as an Arrow table."""
    return rows.toArrow() if is_spark(rows) else rows


def constant(rows: Frame, name: str, value: object) -> Frame:
    """Return the rows with one more column, which holds this value."""
    if not is_spark(rows):
        return rows.append_column(name, pa.repeat(value, len(rows)))
    from pyspark.sql import functions as F

    return rows.withColumn(name, F.lit(value))


def union(frames: Sequence[Frame]) -> Frame:
    """Return the rows of all the frames. A column that one lacks is null there."""
    if is_spark(frames[0]):
        return reduce(lambda a, b: a.unionByName(b, allowMissingColumns=True), frames)
    return pa.concat_tables(frames, promote_options="permissive")


def total(rows: Frame, keys: Sequence[str]) -> Frame:
    """Return one row per key, with the sum of each other column."""
    summed = [name for name in names(rows) if name not in keys]
    if is_spark(rows):
        from pyspark.sql import functions as F

        if not summed:
            return rows.distinct()
        return rows.groupBy(*keys).agg(*(F.sum(name).alias(name) for name in summed))
    sums = rows.group_by(keys, use_threads=False).aggregate([(name, "sum") for name in summed])
    return sums.rename_columns([*keys, *summed])


def among(rows: Frame, name: str, values: Sequence[str]) -> Frame:
    """Return the rows that have one of these texts in this column."""
    if is_spark(rows):
        return rows.where(rows[name].isin(list(values)))
    kept = pc.is_in(rows[name], pa.array(values, pa.string()))
    return rows if pc.all(kept).as_py() else rows.filter(kept)


def first(rows: Frame, by: str, count: int) -> Frame:
    """Return the rows with the smallest values in this column."""
    return rows.orderBy(by).limit(count) if is_spark(rows) else rows.sort_by(by)[:count]


def gather(rows: Frame, keys: Sequence[str]) -> Frame:
    """Return one row per key, with its rows' other columns as a list of structs, `rows`."""
    others = [name for name in names(rows) if name not in keys]
    if is_spark(rows):
        from pyspark.sql import functions as F

        return rows.groupBy(*keys).agg(F.collect_list(F.struct(*others)).alias("rows"))
    offsets, order = group_rows(rows, keys)
    rows = rows if order is None else rows.take(order)
    structs = pa.StructArray.from_arrays([whole(rows[name]) for name in others], others)
    return rows.select(keys).take(offsets[:-1]).append_column("rows", nest(structs, offsets))


def scatter(gathered: pa.Table, keys: Sequence[str]) -> pa.Table:
    """Undo `gather` within a kernel. The column `group` numbers the gathered rows."""
    structs, offsets = flatten(gathered["rows"])
    group = owners(offsets)
    columns = {field.name: structs.field(field.name) for field in structs.type}
    return pa.table({key: gathered[key].take(group) for key in keys} | columns | {"group": group})


def join(left: Frame, right: Frame, keys: Sequence[str], how: str = "inner") -> Frame:
    """Return an `inner`, `left_outer`, `left_semi` or `left_anti` join. No keys: all pairs."""
    if is_spark(left):
        return left.join(right, list(keys), how) if keys else left.crossJoin(right)
    # Arrow joins no lists, so it joins the rows' numbers.
    sides = [
        constant(side.select(keys), "_any", "").append_column(name, pa.array(np.arange(len(side))))
        for side, name in ((left, "_left"), (right, "_right"))
    ]
    pairs = sides[0].join(sides[1], [*keys, "_any"], join_type=how.replace("_", " "))
    pairs = pairs.sort_by("_left")
    joined = left.take(pairs["_left"])
    for name in names(right) if "_right" in names(pairs) else ():
        if name not in keys:
            joined = joined.append_column(name, right[name].take(pairs["_right"]))
    return joined


def top(rows: Frame, keys: Sequence[str], most: str, then: str, count: int) -> Frame:
    """Return each key's rows with the greatest `most`. The smallest `then` breaks a tie."""
    if is_spark(rows):
        from pyspark.sql import Window
        from pyspark.sql import functions as F

        place = F.row_number().over(Window.partitionBy(*keys).orderBy(F.desc(most), then))
        return rows.withColumn("_place", place).where(F.col("_place") <= count).drop("_place")
    by = [*((key, "ascending") for key in keys), (most, "descending"), (then, "ascending")]
    rows = rows.sort_by(by)
    return rows.filter(ranks(group_rows(rows, keys)[0]) <= count)


def renamed(rows: Frame, old: str, new: str) -> Frame:
    """Return the rows with another name for one column."""
    return rows.withColumnRenamed(old, new) if is_spark(rows) else rows.rename_columns({old: new})


def where(rows: Frame, **values: object) -> Frame:
    """Return the rows whose columns have these values."""
    for name, value in values.items():
        rows = rows.filter(rows[name] == value if is_spark(rows) else pc.equal(rows[name], value))
    return rows


def per_key(kernel: Kernel, rows: Frame, key: str, schema: pa.Schema) -> Frame:
    """Run a kernel on batches that hold all the rows of each of their keys, in any order."""
    if not is_spark(rows):
        return apply(kernel, rows, schema)
    return apply(lambda batch: kernel(scatter(batch, [key])), gather(rows, [key]), schema)

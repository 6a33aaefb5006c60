"""The relational steps that only feedback needs, on Arrow and on Spark alike."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from searchjury.arrays import Column, encode, flatten, nest
from searchjury.frames import Kernel, apply, is_spark
from searchjury.relational import Frame, gather, scatter


def where(rows: Frame, **values: object) -> Frame:
    """Return the rows whose columns have these values."""
    for name, value in values.items():
        rows = rows.filter(rows[name] == value if is_spark(rows) else pc.equal(rows[name], value))
    return rows


def unnest(gathered: Frame, keys: Sequence[str]) -> Frame:
    """Undo `gather` without a kernel."""
    if not is_spark(gathered):
        return scatter(gathered, keys).drop_columns("group")
    from pyspark.sql import functions as F

    return gathered.select(*keys, F.inline("rows"))


def per_key(kernel: Kernel, rows: Frame, key: str, schema: pa.Schema) -> Frame:
    """Run a kernel on batches that hold all the rows of each of their keys, in any order."""
    if not is_spark(rows):
        return apply(kernel, rows, schema)
    return apply(lambda batch: kernel(scatter(batch, [key])), gather(rows, [key]), schema)


def sum_by(
    rows: Frame, keys: Sequence[str], sums: Sequence[str], least: Sequence[str] = ()
) -> Frame:
    """Return the sums of some columns and the minima of others, by keys that may be lists."""
    if is_spark(rows):
        from pyspark.sql import functions as F

        columns = [F.sum(c).alias(c) for c in sums] + [F.min(c).alias(c) for c in least]
        return rows.groupBy(*keys).agg(*columns)
    flat = {name: _comparable(rows[name]) for name in [*keys, *sums, *least]}
    wanted = [*((c, "sum") for c in sums), *((c, "min") for c in [*least, "row"])]
    numbered = pa.table(flat | {"row": pa.arange(0, len(rows))})
    totals = numbered.group_by(keys, use_threads=False).aggregate(wanted)
    found = [*rows.select(keys).take(totals["row_min"]).columns, *totals.columns[len(keys) : -1]]
    return pa.table(found, [*keys, *sums, *least])


def _comparable(column: Column) -> Column:
    """Return a column that Arrow can group by. It cannot by lists, so they are spelled out."""
    if not pa.types.is_list(column.type):
        return column
    values, offsets = flatten(column)
    spelled = pc.binary_join(nest(pa.array(encode(values)[0]).cast(pa.string()), offsets), " ")
    return pc.if_else(column.is_valid(), spelled, None)

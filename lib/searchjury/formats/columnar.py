"""Parquet."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from searchjury.arrays import flatten, nest
from searchjury.formats.fields import Form, form_of
from searchjury.formats.records import ReadOptions, Records
from searchjury.formats.source import BLOCK_BYTES, Source
from searchjury.sql import compute


def read_parquet(source: Source, kind: str, options: ReadOptions) -> Iterator[tuple[Form, Records]]:
    """Yield records whose columns hold each field as text, or as a list of texts."""
    with source.unpacked() as stream:
        file = pq.ParquetFile(pa.BufferReader(stream.read()) if source.compression else stream)
        form = form_of(kind, file.schema_arrow.names, options)
        found = form.find(_flat(file.schema_arrow.empty_table()).column_names)
        if missing := form.missing({*found, *source.partition_values}):
            raise source.error(f"has no column for {', '.join(missing)}")
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        size = sum(group.total_byte_size for group in groups)
        batch_rows = min(1 << 17, 1 + 2 * BLOCK_BYTES * file.metadata.num_rows // max(size, 1))
        done = 0
        for batch in file.iter_batches(batch_rows):
            table = _flat(pa.Table.from_batches([batch]))
            columns = {f: _as_text(table[names[0]].chunk(0)) for f, names in found.items()}
            yield form, Records(np.arange(1, len(table) + 1) + done, columns)
            done += len(table)


def _flat(table: pa.Table) -> pa.Table:
    """Return the table with a column for each dotted path into its structs, too."""
    columns = dict(zip(table.column_names, table.columns, strict=True))
    while any(pa.types.is_struct(kind) for kind in table.schema.types):
        table = table.flatten()
        columns |= dict(zip(table.column_names, table.columns, strict=True))
    return pa.table(columns)


def _as_text(values: pa.Array) -> pa.Array:
    kind = values.type
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        if not pa.types.is_nested(kind.value_type):
            flat, offsets = flatten(values)
            return pc.if_else(values.is_null(), None, nest(_as_text(flat), offsets))
    elif pa.types.is_floating(kind):
        # pandas stores whole numbers as floats where some are missing.
        values = pc.if_else(pc.is_nan(values), None, values.cast(pa.float64()))
        is_whole = pc.and_(pc.equal(pc.floor(values), values), pc.less(pc.abs(values), 2.0**53))
        integers = pc.if_else(is_whole, values, None).cast(pa.int64())
        return pc.coalesce(integers.cast(pa.string()), values.cast(pa.string()))
    if pa.types.is_nested(kind):
        return compute("to_json(v)::VARCHAR", v=values)
    return values.cast(pa.string())

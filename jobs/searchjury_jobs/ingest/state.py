"""Replace a state table with its folder's parsed rows, one row per key."""

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema

from searchjury.formats.state import KEYS, settle
from searchjury.text import fold_all
from searchjury_jobs.night import Night
from searchjury_jobs.store.warehouse import DRIVER_ROWS, DataFile, count_rows
from searchjury_jobs.tables.base import COUNT, FLAG, Table
from searchjury_jobs.tables.ingest import JUDGMENTS, QUERIES, RUNS

_DRIVER_BYTES = 32 << 20
_BUCKET_BYTES = 16 << 20


class StateStore:
    """The state tables, during one run."""

    def __init__(self, night: Night) -> None:
        self.night = night
        self.spark, self.warehouse, self.run_id = night.spark, night.warehouse, night.run_id

    def replace(self, table: Table, files: list[DataFile]) -> int:
        """Make the parsed files the table's content, and return how many rows were merged away."""
        settled = self._with_listed_ids(files) if table is JUDGMENTS else files
        if self._has_repeats(table, settled):
            settled = self._settle(table, settled)
        self.warehouse.commit(table, settled, self.warehouse.files(table))
        return max(count_rows(files) - count_rows(settled), 0)

    def _has_repeats(self, table: Table, files: list[DataFile]) -> bool:
        names = KEYS[table.name]
        keys = pa.schema([table.schema.field(name) for name in names])
        if self.night.is_small(count_rows(files), DRIVER_ROWS):
            rows = self.warehouse.staged_rows(keys, files)
            return len(rows.group_by(names).aggregate([])) < len(rows)
        per_key = self.warehouse.staged_frame(self.spark, keys, files).groupBy(F.xxhash64(*names))
        return not per_key.count().where(F.col("count") > 1).isEmpty()

    def _settle(self, table: Table, files: list[DataFile]) -> list[DataFile]:
        schema = table.schema.append(pa.field("repeats" if table is RUNS else "line", COUNT))
        kind, result, size = table.name, table.schema, sum(file.size for file in files)

        def settle_bucket(rows: pa.Table) -> pa.Table:
            return settle(kind, rows).select(result.names).cast(result)

        if size <= _DRIVER_BYTES and self.night.is_small(count_rows(files), DRIVER_ROWS):
            rows = settle_bucket(self.warehouse.staged_rows(schema, files))
        else:
            bucket = F.pmod(F.xxhash64(*KEYS[kind]), F.lit(1 + size // _BUCKET_BYTES))
            buckets = self.warehouse.staged_frame(self.spark, schema, files).groupBy(bucket)
            rows = buckets.applyInArrow(settle_bucket, from_arrow_schema(result))
        return self.warehouse.stage(table, rows, self.run_id, self.night.date)

    def _with_listed_ids(self, files: list[DataFile]) -> list[DataFile]:
        """Give judgments that name their query by text the ids that queries/ has for that text."""
        flag = pa.schema([("by_text", FLAG)])
        by_text = [f for f in files if pc.any(self.warehouse.staged_rows(flag, [f])[0]).as_py()]
        if not by_text:
            return files
        queries = self.warehouse.read(QUERIES, columns=["query_id", "query"])
        listed = pa.table({"query_id": fold_all(queries["query"]), "listed": queries["query_id"]})
        listed = listed.append_column("by_text", pa.repeat(True, len(listed)))
        result = [file for file in files if file not in by_text]
        for file in by_text:
            rows = self.warehouse.staged_rows(JUDGMENTS.schema.append(flag.field(0)), [file])
            rows = rows.join(listed, ["query_id", "by_text"])
            ids = pc.coalesce(rows["listed"], rows["query_id"])
            rows = rows.drop_columns("query_id").append_column("query_id", ids)
            result += self.warehouse.stage(JUDGMENTS, rows, self.run_id, self.night.date)
        return result

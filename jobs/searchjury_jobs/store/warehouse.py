"""The one module that reads and writes Delta.

A write has two steps. `stage` puts Parquet files into the table's folder, where no reader looks
at them, and `commit` adds them to the Delta log. So rows are computed and written once, and
publishing a night is a few small commits.
"""

import json
import secrets
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from time import time
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq
from deltalake import DeltaTable, QueryBuilder
from deltalake.exceptions import TableNotFoundError
from deltalake.transaction import AddAction, RemoveAction

from searchjury.errors import SearchjuryError, UsageError
from searchjury_jobs.store.location import Location
from searchjury_jobs.store.manifest import Manifest
from searchjury_jobs.tables.base import RUN_ID, Table
from searchjury_jobs.tables.nights import NIGHTS

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

SCRATCH = "_scratch"
REPORTS = "reports"
_ROW_GROUP_BYTES = 32 << 20


@dataclass(frozen=True)
class DataFile:
    """A Parquet file in a table's folder."""

    path: str
    """From the warehouse's root."""
    size: int
    rows: int
    day: date
    job: str | None = None


def count_rows(files: Iterable[DataFile]) -> int:
    """Return how many rows the files hold."""
    return sum(file.rows for file in files)


def write_file(
    root: Location, folder: str, rows: pa.Table, day: date, job: str | None = None
) -> DataFile:
    """Write rows as a new Parquet file in a folder of the warehouse."""
    path = f"{folder}/part-{uuid.uuid4().hex}.parquet"
    with (root / path).create() as file:
        # Readers share a file out by its row groups.
        group_rows = 1 + _ROW_GROUP_BYTES * len(rows) // max(rows.nbytes, 1)
        pq.write_table(
            rows, file, group_rows, compression="zstd", store_schema=False, write_statistics=False
        )
        return DataFile(path, file.tell(), len(rows), day, job)


class Warehouse:
    """A folder of Delta tables. Only the methods that take a Spark session or frame need a JVM."""

    def __init__(self, root: Location, check_lock: Callable[[], None] = lambda: None) -> None:
        self.root, self.check_lock = root, check_lock
        self._opened: dict[str, DeltaTable] = {}
        self._listed: dict[Table, tuple[int, list[DataFile]]] = {}

    @classmethod
    def open(cls, root: Location) -> "Warehouse":
        """Return the warehouse that a nightly has written there."""
        warehouse = cls(root)
        if warehouse.delta(NIGHTS) is None:
            raise UsageError(f"{root} is not a warehouse; `searchjury nightly` makes one")
        Manifest.read(root)
        return warehouse

    def secret(self) -> bytes:
        """Return the key of this warehouse's hashes, making it if there is none."""
        file = self.root / "_key"
        if not file.exists():
            file.write_bytes(secrets.token_hex(32).encode(), private=True)
        return file.read_bytes()

    def delta(self, table: Table) -> DeltaTable | None:
        """Return delta-rs's handle of the table, or None if it was never created."""
        if table.name not in self._opened:
            place = self.root / table.name
            if not (place / "_delta_log").exists():
                return None
            try:
                self._opened[table.name] = DeltaTable(place.uri, storage_options=place.options)
            except TableNotFoundError:
                return None
        return self._opened[table.name]

    def create(self, table: Table) -> DeltaTable:
        """Return the table, creating it empty if need be."""
        if self.delta(table) is None:
            place = self.root / table.name
            self._opened[table.name] = DeltaTable.create(
                place.uri,
                table.stored_schema,
                partition_by=[column.name for column in table.partitions],
                description=table.comment,
                # Statistics would keep ids and query text in the log after their rows are gone.
                configuration={"delta.dataSkippingNumIndexedCols": "0"},
                storage_options=place.options,
            )
        return self._opened[table.name]

    # Reading

    def files(self, table: Table, days: Iterable[date] | None = None) -> list[DataFile]:
        """List the table's committed files, on these days or on all."""
        delta = self.delta(table)
        if delta is None:
            return []
        if self._listed.get(table, (None, []))[0] != delta.version():
            self._listed[table] = delta.version(), self._list(table, delta)
        wanted = None if days is None else set(days)
        return [file for file in self._listed[table][1] if wanted is None or file.day in wanted]

    def _list(self, table: Table, delta: DeltaTable) -> list[DataFile]:
        if delta.protocol().min_reader_version > 1:
            raise SearchjuryError(
                f"{self.root / table.name} was given a Delta feature above reader version 1, such "
                "as deletion vectors; remove it with ALTER TABLE ... DROP FEATURE"
            )
        actions = pa.table(delta.get_add_actions(flatten=True)) if delta.file_uris() else None
        return [
            DataFile(
                f"{table.name}/{unquote(action['path'])}",
                action["size_bytes"],
                action["num_records"],
                action["partition.date"],
                action.get("partition.job"),
            )
            for action in (actions.to_pylist() if actions else [])
        ]

    def read(
        self,
        table: Table,
        days: Iterable[date] | None = None,
        columns: Sequence[str] | None = None,
        where: dict[str, Any] | None = None,
    ) -> pa.Table:
        """Return committed rows as Arrow, with `date` and `run_id`.

        `where` maps columns to the value, or the list of values, that they must have.
        """
        schema = table.stored_schema
        schema = pa.schema([schema.field(name) for name in columns or schema.names])
        wanted = dict(where or {}) | ({} if days is None else {"date": list(days)})
        wanted = {k: list(v) if isinstance(v, list | set) else [v] for k, v in wanted.items()}
        delta = self.delta(table)
        if delta is None or not all(wanted.values()):
            return schema.empty_table()
        filters = [(name, "in", values) for name, values in wanted.items()] or None
        rows = delta.to_pyarrow_table(columns=schema.names, filters=filters, engine="datafusion")
        return rows.cast(schema)

    def scan(self, table: Table, columns: Sequence[str]) -> Iterator[pa.Table]:
        """Yield these columns of a table of any size, a file at a time."""
        schema = pa.schema([table.schema.field(name) for name in columns])
        return (self.staged_rows(schema, [file]) for file in self.files(table))

    def records(self, table: Table) -> list[dict[str, Any]]:
        """Return all committed rows of a small table."""
        if (delta := self.delta(table)) is None:
            return []
        # PyArrow would import pandas for the times, which takes longer than `status` does.
        rows = QueryBuilder().register("rows", delta).execute("SELECT * FROM rows").read_all()
        columns = [rows[name].to_pylist() for name in rows.column_names]
        return [
            dict(zip(rows.column_names, row, strict=True)) for row in zip(*columns, strict=True)
        ]

    def query(self, sql: str, *tables: Table) -> pa.RecordBatchReader:
        """Stream the answer to a SQL query over the tables. Put no user's text into the SQL."""
        builder = QueryBuilder()
        for table in tables:
            builder.register(table.name, self.create(table))
        return pa.RecordBatchReader.from_stream(builder.execute(sql))

    def complete_nights(self) -> list[date]:
        """Return the nights that count, oldest first."""
        rows = self.read(NIGHTS, columns=["date"], where={"job": "nightly", "status": "complete"})
        return sorted(set(rows["date"].to_pylist()))

    def chosen_nights(self, days: Sequence[date] | None) -> list[date]:
        """Return the complete nights among these days, by default the last one, or else fail."""
        complete = self.complete_nights()
        found = [day for day in complete if day in days] if days else complete[-1:]
        if not found:
            raise SearchjuryError("there is no such complete night; `searchjury status` lists them")
        return found

    def staged_frame(
        self, spark: "SparkSession", schema: pa.Schema, files: Sequence[DataFile]
    ) -> "DataFrame":
        """Return these columns of staged files as a Spark frame."""
        from pyspark.sql.pandas.types import from_arrow_schema

        paths = [(self.root / file.path).spark_pattern for file in files]
        return spark.read.schema(from_arrow_schema(schema)).parquet(*paths)

    def staged_rows(self, schema: pa.Schema, files: Sequence[DataFile]) -> pa.Table:
        """Return these columns of staged files as Arrow."""
        if not files:
            return schema.empty_table()
        paths = [(self.root / file.path).path for file in files]
        return pq.read_table(
            paths, schema=schema, filesystem=self.root.filesystem, partitioning=None
        )

    # Writing

    def discard(self, tables: Iterable[Table], run_id: str) -> None:
        """Delete all scratch files, and what the run has staged but not committed."""
        self.check_lock()
        (self.root / SCRATCH).delete()
        self._opened.clear()
        for table in tables:
            folder = self.root / table.name / run_id
            if written := folder.files():
                committed = {(self.root / file.path).path for file in self.files(table)}
                unused = [info.path for info in written if info.path not in committed]
                if len(unused) == len(written):
                    folder.delete()
                else:
                    for path in unused:
                        folder.filesystem.delete_file(path)

    def stage(
        self, table: Table, rows: pa.Table, run_id: str, day: date, job: str | None = None
    ) -> list[DataFile]:
        """Write a day's rows into the table's folder without committing them."""
        if not len(rows):
            return []
        rows = rows.select(table.schema.names).cast(table.schema)
        rows = rows.append_column(RUN_ID.name, pa.repeat(run_id, len(rows)))
        folder = f"{table.name}/{run_id}"
        return [write_file(self.root, folder, rows, day, job if table.shared else None)]

    def register(self, spark: "SparkSession", schema: str, tables: Iterable[Table]) -> None:
        """Make the tables known to Spark's catalog, in a schema whose name was checked."""
        spark.sql(f"CREATE SCHEMA IF NOT EXISTS {schema}")
        for table in tables:
            place = (self.root / table.name).spark_uri.replace("\\", "\\\\").replace("'", "\\'")
            name = f"{schema}.{table.name}"
            spark.sql(f"CREATE TABLE IF NOT EXISTS {name} USING DELTA LOCATION '{place}'")

    def optimize(self, spark: "SparkSession", table: Table, days: Iterable[date]) -> None:
        """Merge the small files of these days."""
        self.check_lock()
        place = (self.root / table.name).spark_uri.replace("`", "``")
        listed = ", ".join(f"DATE'{day}'" for day in days)
        spark.sql(f"OPTIMIZE delta.`{place}` WHERE date IN ({listed})").collect()
        self.create(table).update_incremental()

    def vacuum(self, table: Table, hours: int) -> int:
        """Delete the files that the table has not used for this long, and return their number."""
        self.check_lock()
        delta = self.create(table)
        return len(delta.vacuum(hours, dry_run=False, enforce_retention_duration=False, full=True))

    def commit(self, table: Table, add: Sequence[DataFile], remove: Sequence[DataFile] = ()) -> int:
        """Add and remove files in one transaction, and return the table's version."""
        delta = self.create(table)
        if not add and not remove:
            return delta.version()
        self.check_lock()
        now = int(time() * 1000)

        def partition(file: DataFile) -> dict[str, str | None]:
            return {"date": file.day.isoformat()} | ({"job": file.job} if table.shared else {})

        def inner(file: DataFile) -> str:
            return file.path.removeprefix(f"{table.name}/")

        actions: list[AddAction | RemoveAction] = [
            AddAction(inner(f), f.size, partition(f), now, True, json.dumps({"numRecords": f.rows}))
            for f in add
        ]
        actions += [
            RemoveAction(
                path=inner(f),
                data_change=True,
                deletion_timestamp=now,
                size=f.size,
                partition_values=partition(f),
            )
            for f in remove
        ]
        names = [column.name for column in table.partitions]
        delta.create_write_transaction(actions, "append", delta.schema(), names)
        delta.update_incremental()
        return delta.version()

"""Insert parsed searches and events by key, so that reading anything twice is harmless."""

from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import date, timedelta

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from searchjury_jobs.ingest.pages import best_page_first
from searchjury_jobs.ingest.parse import LOG_KEYS
from searchjury_jobs.night import Night
from searchjury_jobs.store.journal import mark_delivery
from searchjury_jobs.store.warehouse import DRIVER_ROWS, DataFile, count_rows
from searchjury_jobs.tables.base import Table
from searchjury_jobs.tables.ingest import EVENTS, SEARCHES

# More files than this in one delivery are merged as they are stored.
_MANY_FILES = 256


def around(days: Iterable[date], before: int, after: int) -> set[date]:
    """Return the days, with some days before and after each."""
    return {day + timedelta(step) for day in set(days) for step in range(-before, after + 1)}


def new_searches(contested: DataFrame) -> DataFrame:
    """Return the new pages that beat every other record of theirs, dated as their search is."""
    search = Window.partitionBy("search_id")
    # A stored search keeps its day, so that no night loses what it has counted.
    day = F.coalesce(
        F.min(F.when(F.col("stored"), F.col("date"))).over(search), F.min("date").over(search)
    )
    page = Window.partitionBy("search_id", "offset").orderBy(*best_page_first(), F.desc("stored"))
    ranked = contested.withColumns({"date": day, "place": F.row_number().over(page)})
    return ranked.where((F.col("place") == 1) & ~F.col("stored")).drop("place")


def new_events(contested: DataFrame) -> DataFrame:
    """Return one record of each event that is not stored yet in a whole form."""
    content = F.xxhash64("search_id", "action", "doc_id", "dwell_seconds", "copied_words")
    event = Window.partitionBy("event_key").orderBy(
        "unterminated", F.desc("stored"), "timestamp", content
    )
    ranked = contested.withColumn("place", F.row_number().over(event))
    return ranked.where((F.col("place") == 1) & ~F.col("stored")).drop("place")


class LogStore:
    """The two log tables, during one run."""

    def __init__(self, night: Night) -> None:
        self.night, self.late_days = night, night.settings.input.late_days
        self.spark, self.warehouse, self.run_id = night.spark, night.warehouse, night.run_id

    def insert(self, parsed: dict[Table, list[DataFile]]) -> Counter[str]:
        """Store what is new in the parsed files, and return the counts."""
        parsed = {table: files for table, files in parsed.items() if files}
        fresh = {table: self._new_files(table, files) for table, files in parsed.items()}
        counts: Counter[str] = Counter()
        for table, files in fresh.items():
            counts[f"{table.name}.stored"] = self._records(table, files)
        changed: Counter[date | None] = Counter()
        for file in fresh.get(SEARCHES, []):
            changed[file.day] += file.rows
        if fresh.get(EVENTS):
            changed += self._days_of_events(fresh[EVENTS], fresh.get(SEARCHES, []))
        counts["events.without_search"] = changed.pop(None, 0)
        # The marks go first: one too many only costs a night's computing.
        mark_delivery(self.warehouse, self.run_id, {day: n for day, n in changed.items() if day})
        for table, files in fresh.items():
            self.warehouse.commit(table, files)
        return counts

    def _new_files(self, table: Table, files: list[DataFile]) -> list[DataFile]:
        """Return the parsed files themselves if no key repeats, and else files of the new rows."""
        days = around((file.day for file in files), self.late_days, self.late_days)
        every = files + self.warehouse.files(table, days)
        if len(files) <= _MANY_FILES and self._are_few(every):
            keys = self.warehouse.staged_rows(_only(table, LOG_KEYS[table.name]), every)[0]
            arriving, known = keys[: count_rows(files)], keys[count_rows(files) :]
            unique = len(pc.unique(arriving)) == len(arriving)
            if unique and not pc.any(pc.is_in(known, arriving), min_count=0).as_py():
                return files
        schema = table.schema.append(pa.field("day", pa.date32()))
        parsed = self.warehouse.staged_frame(self.spark, schema, files)
        parsed = parsed.withColumnRenamed("day", "date").withColumn("stored", F.lit(False))
        stored = self.warehouse.frame(self.spark, table, days)
        both = parsed.unionByName(stored.withColumn("stored", F.lit(True)))
        # Only hashes are shuffled here. One that collides just sends its rows the long way.
        key = F.xxhash64(LOG_KEYS[table.name])
        seen = both.groupBy(key.alias("key")).agg(
            F.count("*").alias("n"), F.min("stored").alias("old")
        )
        repeated = seen.where((F.col("n") > 1) & ~F.col("old")).select("key")
        repeated, count = self.warehouse.keep_counted(repeated, self.run_id)
        if not count and len(files) <= _MANY_FILES:
            return files
        contested = both.join(repeated, key == repeated["key"], "left_semi")
        winners = new_searches(contested) if table is SEARCHES else new_events(contested)
        rows = parsed.join(repeated, key == repeated["key"], "left_anti").unionByName(winners)
        return self.warehouse.stage(table, rows, self.run_id, None)

    def _days_of_events(
        self, events: Sequence[DataFile], searches: Sequence[DataFile]
    ) -> Counter[date | None]:
        """Count new events by the day of their search, under None where it is not here."""
        ids = _only(SEARCHES, "search_id")
        days = around((file.day for file in events), self.late_days, 1)
        if self._are_few([*events, *searches, *self.warehouse.files(SEARCHES, days)]):
            wanted = self.warehouse.staged_rows(ids, events)
            wanted = wanted.join(
                self.warehouse.staged_rows(ids, searches), "search_id", None, "left anti"
            )
            dated = self.warehouse.read(SEARCHES, days, ["search_id", "date"])
            dated = dated.group_by("search_id").aggregate([("date", "min")])
            per_day = pc.value_counts(wanted.join(dated, "search_id")["date_min"])
            return Counter({row["values"]: row["counts"] for row in per_day.to_pylist()})
        stored = self.warehouse.frame(self.spark, SEARCHES, days).select("search_id", "date")
        arriving = self.warehouse.staged_frame(self.spark, ids, searches)
        key = F.xxhash64("search_id").alias("key")
        rows = (
            self.warehouse.staged_frame(self.spark, ids, events)
            .select(key, F.lit(1).alias("events"))
            .unionByName(stored.select(key, "date"), allowMissingColumns=True)
            .unionByName(arriving.select(key, F.lit(True).alias("new")), allowMissingColumns=True)
        )
        per_search = rows.groupBy("key").agg(
            F.sum("events").alias("events"), F.min("date").alias("date"), F.max("new").alias("new")
        )
        # A search that arrives with its events has marked its day already.
        late = per_search.where(F.col("events").isNotNull() & F.col("new").isNull())
        return Counter(dict(late.groupBy("date").sum("events").collect()))

    def _are_few(self, files: Sequence[DataFile]) -> bool:
        return self.night.is_small(count_rows(files), DRIVER_ROWS)

    def _records(self, table: Table, files: Sequence[DataFile]) -> int:
        if table is EVENTS:
            return count_rows(files)
        records = _only(SEARCHES, "records")
        per_file = (self.warehouse.staged_rows(records, [file])["records"] for file in files)
        return sum(pc.sum(column).as_py() for column in per_file)


def _only(table: Table, name: str) -> pa.Schema:
    return pa.schema([table.schema.field(name)])

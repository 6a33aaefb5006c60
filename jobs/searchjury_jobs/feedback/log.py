"""The one pass over the stored log, which leaves only tallies."""

from datetime import date
from functools import partial

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from searchjury.feedback.actions import WEIGHTS, Weighing
from searchjury.feedback.counts import TALLIES, tally
from searchjury.relational import Frame
from searchjury_jobs.ingest.logs import around
from searchjury_jobs.ingest.pages import whole_searches
from searchjury_jobs.night import Night
from searchjury_jobs.spark.session import parallelism
from searchjury_jobs.store.warehouse import SCRATCH, DataFile, write_file
from searchjury_jobs.tables.ingest import DOCUMENTS, EVENTS, QUERIES, SEARCHES


def event_days(night: Night, days: list[date]) -> set[date]:
    """Return the days on which an event may belong to a search of these days."""
    return around(days, 1, night.settings.input.late_days)


def tally_log(night: Night, days: list[date], buckets: int | None) -> dict[str, Frame]:
    """Return the `TALLIES` of these days, made in about so many parts, or else in process."""
    settings = night.settings.feedback
    weighing = Weighing(
        WEIGHTS | settings.weights,
        settings.conversions,
        settings.reading_seconds,
        settings.satisfied_seconds,
    )
    kernel = partial(tally, weighing=weighing, late_days=night.settings.input.late_days)
    log = read_log(night, days)
    if buckets is None:
        return kernel(*(rows.toArrow() for rows in log))
    root, folder = night.warehouse.root, f"{SCRATCH}/{night.run_id}/tallies"

    def write_tallies(searches: pa.Table, events: pa.Table) -> pa.Table:
        """Write the files here: handing their rows back to the JVM would double the pass's cost."""
        files = []
        for name, rows in kernel(searches, events).items():
            file, size = write_file(root / folder, rows)
            files.append(
                {"tally": name, "path": f"{folder}/{file}", "size": size, "rows": len(rows)}
            )
        return pa.Table.from_pylist(files)

    bucket = F.pmod(F.xxhash64("search_id"), F.lit(max(buckets, 4 * parallelism(night.spark))))
    searches, events = (rows.withColumn("bucket", bucket).groupBy("bucket") for rows in log)
    # Only the files that a finished task names are read, so a retried task counts once.
    listing = "tally string, path string, size long, rows long"
    written = searches.cogroup(events).applyInArrow(write_tallies, listing).collect()
    files: dict[str, list[DataFile]] = {name: [] for name in TALLIES}
    for name, path, size, rows in written:
        files[name].append(DataFile(path, size, rows, night.date))
    read = partial(night.warehouse.staged_frame, night.spark)
    return {name: read(schema, files[name]) for name, schema in TALLIES.items()}


def read_log(night: Night, days: list[date]) -> tuple[DataFrame, DataFrame]:
    """Return the searches of these days, marked as robots' or counted, and the events near them."""
    settings = night.settings.feedback
    searches, events = whole_searches(night, days, night.history(EVENTS, event_days(night, days)))
    searches = searches.withColumn("user_key", F.coalesce("user_key", "session_key"))
    flagged = F.broadcast(robots(night.history(SEARCHES, days), settings.robot_searches))
    listed = night.read(QUERIES).select(
        "query_id", F.col("query").alias("listed_query"), F.col("segment").alias("listed_segment")
    )
    robot = F.col("robot").isNotNull()
    left_out = F.coalesce("refined", F.lit(False)) & F.lit(not settings.score_refined)
    searches = searches.join(flagged, ["date", "user_key"], "left").join(listed, "query_id", "left")
    searches = searches.select(
        *("date", "search_id", "engine", "query_id", "user_key", "results"),
        F.coalesce("query", "listed_query").alias("query"),
        F.coalesce("segment", "listed_segment").alias("segment"),
        robot.alias("robot"),
        (~robot & ~left_out).alias("counted"),
    )
    events = events.drop("event_key", "user_key").where(F.col("search_id").isNotNull())
    return searches, events.join(text_lengths(night.read(DOCUMENTS)), "doc_id", "left")


def robots(pages: DataFrame, most_searches: int) -> DataFrame:
    """Return `date, user_key, robot` for each user or session that searched like no person."""
    user = F.coalesce("user_key", "session_key").alias("user_key")
    users = pages.where(F.col("offset") == 0).groupBy("date", user).count().dropna()
    usual = users.groupBy("date").agg(F.percentile("count", 0.9).alias("usual"))
    busy = users.where(F.col("count") > most_searches).join(usual, "date", "inner")
    robots = busy.where(F.col("count") > 5 * F.col("usual"))
    return robots.select("date", "user_key", F.lit(True).alias("robot"))


def text_lengths(documents: DataFrame) -> DataFrame:
    """Return `doc_id, doc_bytes, doc_words` for the documents that have a text."""
    return documents.where(F.col("text").rlike(r"\S")).select(
        "doc_id",
        F.octet_length("text").alias("doc_bytes"),
        F.regexp_count("text", F.lit(r"\S+")).alias("doc_words"),
    )

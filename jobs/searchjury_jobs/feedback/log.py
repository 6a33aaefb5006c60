"""The stored log, made ready for the feedback kernels."""

from datetime import date, timedelta

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from searchjury_jobs.logs import _SEARCH, _may_have_pages, merge_pages, paged_searches
from searchjury_jobs.night import Night
from searchjury_jobs.tables.ingest import DOCUMENTS, EVENTS, QUERIES, SEARCHES


def event_days(night: Night, days: list[date]) -> set[date]:
    reach = range(-1, night.settings.input.late_days + 1)
    return {day + timedelta(step) for day in days for step in reach}


def whole_searches(night: Night, days: list[date]) -> tuple[DataFrame, DataFrame]:
    pages = night.history(SEARCHES, days)
    events = night.history(EVENTS, event_days(night, days))
    searches = pages.select(*_SEARCH)
    if _may_have_pages(night, days):
        aliases = night.keep(paged_searches(pages))
        plain = searches.join(aliases, ["date", "search_id"], "left_anti")
        searches = plain.unionByName(merge_pages(pages.join(aliases, ["date", "search_id"])))
        moved = aliases.where(F.col("root") != F.col("search_id")).select("search_id", "root")
        events = events.join(moved, "search_id", "left")
        events = events.withColumn("search_id", F.coalesce("root", "search_id"))
    return searches, events


def read_log(night: Night, days: list[date]) -> tuple[DataFrame, DataFrame]:
    """Return the searches of these days, marked as robots' or counted, and the events near them."""
    settings = night.settings.feedback
    searches, events = whole_searches(night, days)
    searches = searches.withColumn("user_key", F.coalesce("user_key", "session_key"))
    flagged = F.broadcast(robots(searches, settings.robot_searches))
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


def robots(searches: DataFrame, most_searches: int) -> DataFrame:
    """Return `date, user_key, robot` for each user or session that searched like no person."""
    users = searches.groupBy("date", "user_key").count().dropna()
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

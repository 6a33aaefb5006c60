"""The feedback job: what users were shown, what they did, and what that says about relevance."""

import json
from dataclasses import asdict
from datetime import date

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from searchjury.feedback.actions import TRAFFIC, WEIGHTS, Weighing
from searchjury.feedback.counts import count, scorable_lists
from searchjury.feedback.relevance import fit_clicks, grade_pairs
from searchjury.feedback.steps import sum_by, where
from searchjury.relational import Frame, union
from searchjury_jobs.logs import visits
from searchjury_jobs.night import Job, Night, Skip
from searchjury_jobs.tables.feedback import (
    FEEDBACK,
    FEEDBACK_GRADES,
    POSITION_COUNTS,
    QUERY_TRAFFIC,
    RESULT_LISTS,
    USER_TRAFFIC,
)
from searchjury_jobs.tables.ingest import DOCUMENTS, EVENTS, QUERIES, SEARCHES
from searchjury_jobs.tables.models import MODELS

# Up to this many stored rows the steps run in process: Spark's fixed costs would outweigh the work.
IN_PROCESS_ROWS = 100_000


def run(night: Night) -> None:
    """Count tonight's log, and grade documents by the click model of the window."""
    if not night.rows(SEARCHES, [night.date]):
        raise Skip("no searches on this night")
    settings = night.settings.feedback
    logged = [day for day in night.window if night.rows(SEARCHES, [day])]
    known = [day for day in logged[:-1] if day in night.current_nights]
    fresh = [day for day in logged if day not in known]
    size = night.rows(SEARCHES, fresh) + night.rows(EVENTS, fresh) // 10
    small = size + night.rows(POSITION_COUNTS, known) // 10 <= IN_PROCESS_ROWS

    def keep(rows: Frame) -> Frame:
        return rows if small else night.keep(rows)

    searches = _searches(night, fresh)
    weighing = Weighing(
        WEIGHTS | settings.weights,
        settings.conversions,
        settings.reading_seconds,
        settings.satisfied_seconds,
    )
    counts = count(searches.toArrow() if small else searches, weighing, keep)

    people = where(counts.searches, date=night.date, robot=False)
    lists = where(counts.lists, date=night.date)
    night.put(USER_TRAFFIC, sum_by(people, ["engine", "segment", "user_key"], TRAFFIC.names))
    night.put(
        QUERY_TRAFFIC, sum_by(lists, ["engine", "query_id", "segment"], TRAFFIC.names, ["query"])
    )
    night.put(RESULT_LISTS, scorable_lists(where(lists, counted=True)))
    night.put(POSITION_COUNTS, where(counts.positions, date=night.date, counted=True))

    window = union([counts.positions, _earlier_positions(night, known, small)])
    model = fit_clicks(window, settings.position_decay)
    pairs = keep(grade_pairs(window, model, night.date, settings.top_grade))
    night.put(FEEDBACK, where(pairs, tonight=True))
    night.put(FEEDBACK_GRADES, where(pairs, graded=True))
    night.put(MODELS, pa.table({"method": ["click_model"], "model": [json.dumps(asdict(model))]}))


def robots(searches: DataFrame, most_searches: int) -> DataFrame:
    """Return `date, user_key, robot` for each user or session that searched like no person."""
    user = F.coalesce("user_key", "session_key").alias("user_key")
    users = searches.where(F.col("offset") == 0).groupBy("date", user).count().dropna()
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


def _searches(night: Night, days: list[date]) -> DataFrame:
    """Return one row per search, with its events and whether it counts for relevance."""
    settings = night.settings.feedback
    lengths = text_lengths(night.read(DOCUMENTS)) if night.rows(DOCUMENTS) else None
    listed = night.read(QUERIES).select(
        "query_id", F.col("query").alias("listed_query"), F.col("segment").alias("listed_segment")
    )
    flagged = robots(night.history(SEARCHES, days), settings.robot_searches)
    searches = (
        visits(night, days, lengths)
        .withColumn("user_key", F.coalesce("user_key", "session_key", F.md5("search_id")))
        .join(F.broadcast(flagged), ["date", "user_key"], "left")
        .join(listed, "query_id", "left")
    )
    robot = F.col("robot").isNotNull()
    refined = F.coalesce("refined", F.lit(False)) & F.lit(not settings.score_refined)
    return searches.select(
        *("date", "engine", "query_id", "user_key", "results", "events"),
        F.coalesce("query", "listed_query").alias("query"),
        F.coalesce("segment", "listed_segment").alias("segment"),
        robot.alias("robot"),
        (~robot & ~refined).alias("counted"),
    )


def _earlier_positions(night: Night, days: list[date], small: bool) -> Frame:
    if not small:
        return night.history(POSITION_COUNTS, days).withColumn("counted", F.lit(True))
    rows = night.warehouse.read(POSITION_COUNTS, days, ["date", *POSITION_COUNTS.schema.names])
    return rows.append_column("counted", pa.repeat(True, len(rows)))


JOB = Job(
    "feedback",
    reads=(SEARCHES, EVENTS, QUERIES, DOCUMENTS),
    writes=(
        FEEDBACK,
        FEEDBACK_GRADES,
        RESULT_LISTS,
        QUERY_TRAFFIC,
        USER_TRAFFIC,
        POSITION_COUNTS,
        MODELS,
    ),
    run=run,
)

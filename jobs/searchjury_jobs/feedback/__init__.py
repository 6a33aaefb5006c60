"""The feedback job: what users were shown, what they did, and what that says about relevance."""

import json
from collections.abc import Callable
from dataclasses import asdict
from datetime import date

import pyarrow as pa

from searchjury.feedback.actions import TRAFFIC
from searchjury.feedback.counts import count, scorable_lists
from searchjury.feedback.relevance import fit_clicks, grade_pairs
from searchjury.frames import is_spark
from searchjury.relational import Frame, constant, join, top, total, union, where
from searchjury_jobs.feedback.log import event_days, tally_log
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

# A kernel takes about this many stored rows at once. A night of no more runs in process.
_BUCKET_ROWS = 300_000


def run(night: Night) -> None:
    """Count tonight's log, and grade documents by the click model of the window."""
    if not night.rows(SEARCHES, [night.date]):
        raise Skip("no searches on this night")
    logged = [day for day in night.window if night.rows(SEARCHES, [day])]
    known = [day for day in logged[:-1] if day in night.current_nights]
    fresh = [day for day in logged if day not in known]
    log_rows = night.rows(SEARCHES, fresh) + night.rows(EVENTS, event_days(night, fresh))
    small = night.is_small(log_rows + night.rows(POSITION_COUNTS, known) / 5, _BUCKET_ROWS)
    keep: Callable[[Frame], Frame] = (lambda rows: rows) if small else night.keep

    tallies = tally_log(night, fresh, None if small else log_rows // _BUCKET_ROWS)
    lists, positions = count(tallies, keep)
    lists, users = where(lists, date=night.date), where(tallies["users"], date=night.date)
    night.put(USER_TRAFFIC, total(users, ["date", "engine", "segment", "user_key"]))
    night.put(QUERY_TRAFFIC, query_traffic(lists))
    night.put(RESULT_LISTS, scorable_lists(where(lists, counted=True)))
    night.put(POSITION_COUNTS, where(positions, date=night.date, counted=True))

    settings = night.settings.feedback
    window = union([positions, constant(_stored_positions(night, known, small), "counted", True)])
    model = fit_clicks(window, settings.position_decay)
    pairs = keep(grade_pairs(window, model, night.date, settings.top_grade))
    night.put(FEEDBACK, where(pairs, tonight=True))
    night.put(FEEDBACK_GRADES, where(pairs, graded=True))
    night.put(MODELS, pa.table({"method": ["click_model"], "model": [json.dumps(asdict(model))]}))


def query_traffic(lists: Frame) -> Frame:
    """Return the traffic per engine, query and segment, with the query's most typed text."""
    texts = total(lists.select(["query_id", "query", "searches"]), ["query_id", "query"])
    texts = texts.dropna() if is_spark(texts) else texts.drop_null()
    usual = top(texts, ["query_id"], "searches", "query", 1).select(["query_id", "query"])
    keys = ["engine", "query_id", "segment"]
    return join(total(lists.select([*keys, *TRAFFIC.names]), keys), usual, keys[1:2], "left_outer")


def _stored_positions(night: Night, days: list[date], small: bool) -> Frame:
    if small:
        return night.warehouse.read(POSITION_COUNTS, days, ["date", *POSITION_COUNTS.schema.names])
    return night.history(POSITION_COUNTS, days)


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

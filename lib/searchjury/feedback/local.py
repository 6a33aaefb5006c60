"""Feedback from a clean log that is already in memory, for studies of the click model."""

from datetime import date

import pyarrow as pa

from searchjury.feedback.actions import Weighing
from searchjury.feedback.counts import count, tally
from searchjury.feedback.relevance import fit_clicks, grade_pairs
from searchjury.relational import constant, where

_DAY = date(1970, 1, 1)


def count_log(searches: pa.Table, events: pa.Table) -> pa.Table:
    """Return the position counts of searches (`search_id, engine, query, results`) and events."""
    return count(log_outcomes(searches, events), keep=lambda rows: rows)[1]


def log_outcomes(searches: pa.Table, events: pa.Table) -> dict[str, pa.Table]:
    """Return the tallies of the searches, as one night in which all of them count."""
    searches = searches.select(["search_id", "engine", "query", "results"])
    searches = searches.append_column("query_id", searches["query"])
    alike = {"date": _DAY, "counted": True, "robot": False, "segment": "", "user_key": ""}
    for name, value in alike.items():
        searches = constant(searches, name, value)
    for name, value in {"date": _DAY, "unterminated": False, "position": 0}.items():
        if name not in events.column_names:
            events = constant(events, name, value)
    return tally(searches, events, Weighing(), late_days=0)


def grade_log(positions: pa.Table, decay: float = 0.8, top_grade: float = 3) -> pa.Table:
    """Return `query_id, doc_id, relevance, grade` and the counts of each pair that was shown."""
    return where(grade_pairs(positions, fit_clicks(positions, decay), _DAY, top_grade), graded=True)

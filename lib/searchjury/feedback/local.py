"""Feedback from a clean log that is already in memory, for studies of the click model."""

from datetime import date

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from searchjury.arrays import nest, offsets_of
from searchjury.feedback.actions import Weighing
from searchjury.feedback.counts import Counts, count
from searchjury.feedback.relevance import fit_clicks, grade_pairs
from searchjury.feedback.steps import where

_DAY = date(1970, 1, 1)


def count_log(searches: pa.Table, events: pa.Table) -> Counts:
    """Count searches (`search_id, engine, query, results`) with their events, as one night."""
    search = pc.index_in(events["search_id"], searches["search_id"])
    events = events.append_column("search", search).filter(search.is_valid())
    events = events.sort_by([("search", "ascending"), ("timestamp", "ascending")])
    offsets = offsets_of(np.bincount(events["search"], minlength=len(searches)))
    same = {"date": _DAY, "counted": True, "robot": False, "segment": "", "user_key": ""}
    columns = {name: pa.repeat(value, len(searches)) for name, value in same.items()}
    columns |= {name: searches[name] for name in ("engine", "query", "results")}
    columns |= {"query_id": searches["query"], "events": nest(events.to_struct_array(), offsets)}
    return count(pa.table(columns), Weighing(), keep=lambda rows: rows)


def grade_log(counts: Counts, decay: float = 0.8, top_grade: float = 3) -> pa.Table:
    """Return `query_id, doc_id, relevance, grade` and the counts of each pair that was shown."""
    model = fit_clicks(counts.positions, decay)
    return where(grade_pairs(counts.positions, model, _DAY, top_grade), graded=True)

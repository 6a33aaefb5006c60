"""Steps that several jobs start from."""

from pyspark.sql import DataFrame

from searchjury_jobs.night import Night
from searchjury_jobs.tables.feedback import RESULT_LISTS
from searchjury_jobs.tables.ingest import RUNS

LIST_TABLES = (RESULT_LISTS, RUNS)


def has_lists(night: Night) -> bool:
    """Tell whether any engine has a list tonight."""
    return any(night.rows(table) for table in LIST_TABLES)


def engine_lists(night: Night) -> DataFrame:
    """Return one row per list: engine, query_id, segment, doc_ids, scores, searches.

    A logged list has no `scores`; a run's list has no `segment` and no `searches`.
    """
    return night.read(RESULT_LISTS).unionByName(night.read(RUNS), allowMissingColumns=True)

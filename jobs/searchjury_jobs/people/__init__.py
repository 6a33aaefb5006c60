"""The people job: the results of each person query, grouped by the person that they are about."""

from functools import partial

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from searchjury import frames
from searchjury.people.recognition import NAME_SHAPE, NAMED, PERSON, possible_names
from searchjury.relational import union
from searchjury_jobs.night import Job, Night, Skip
from searchjury_jobs.shared_steps import LIST_TABLES, has_lists
from searchjury_jobs.tables.feedback import QUERY_TRAFFIC
from searchjury_jobs.tables.ingest import DOCUMENTS, PEOPLE, QUERIES
from searchjury_jobs.tables.models import MODEL_VALIDATION, MODELS
from searchjury_jobs.tables.people import (
    CITATION_PAIRS,
    PAGE_EVIDENCE,
    PERSON_COVERAGE,
    PERSON_GROUPS,
)

FEW_QUERIES = 50_000
"""Up to this many, the driver looks through the queries sooner than Spark would."""


def run(night: Night) -> None:
    """Group the results of the person queries, if there are any."""
    if not night.rows(DOCUMENTS):
        raise Skip("there are no documents")
    if has_lists(night) and (queries := _possible_names(night)) is not None:
        # Most nights have no person query, and need not load what groups their results.
        from searchjury_jobs.people.grouping import group_results

        group_results(night, queries)
    if not night.rows(PERSON_GROUPS):
        raise Skip("no query with results is marked as a person's name or reads as one")


def _possible_names(night: Night) -> DataFrame | None:
    """Return `query_id`, `name` and `marked` of the queries that are marked or may be names."""
    kernel = partial(possible_names, recognise=night.settings.people.recognise)
    listed, texts = night.read(QUERIES), ["query_id", "query"]
    marked = F.lower("kind") == PERSON
    if night.is_small(night.rows(QUERIES) + night.rows(QUERY_TRAFFIC), FEW_QUERIES):
        tables = [night.read_small(QUERIES), night.read_small(QUERY_TRAFFIC, texts)]
        found = frames.apply(kernel, union(tables), NAMED)
        if not len(found):
            return None
        names = night.spark.createDataFrame(found)
    else:
        queries = union([listed, night.read(QUERY_TRAFFIC).select(texts)])
        shaped = queries.select(*texts, "kind").where(marked | F.col("query").rlike(NAME_SHAPE))
        names = frames.apply(kernel, shaped.distinct(), NAMED)
    # One id may have been typed in several ways. A query marked as another kind is no name.
    chosen = names.groupBy("query_id").agg(F.max(F.struct("marked", "name")).alias("chosen"))
    return chosen.select("query_id", "chosen.*").join(
        listed.where(~marked), "query_id", "left_anti"
    )


JOB = Job(
    "people",
    reads=(*LIST_TABLES, QUERY_TRAFFIC, QUERIES, DOCUMENTS, PEOPLE, PAGE_EVIDENCE),
    writes=(CITATION_PAIRS, PERSON_GROUPS, PERSON_COVERAGE, MODELS, MODEL_VALIDATION),
    run=run,
)

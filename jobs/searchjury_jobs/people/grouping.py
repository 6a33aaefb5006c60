"""From the person queries to the tables: evidence, a model, groups, pairs and coverage."""

import hmac
import json
from functools import partial

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from searchjury import frames
from searchjury.people import evidence, in_process
from searchjury.people.training import Choice, choose_model
from searchjury_jobs.night import Night
from searchjury_jobs.people import steps
from searchjury_jobs.shared_steps import engine_lists
from searchjury_jobs.spark.session import parallelism
from searchjury_jobs.tables.ingest import DOCUMENTS, PEOPLE
from searchjury_jobs.tables.models import MODEL_VALIDATION, MODELS
from searchjury_jobs.tables.people import (
    CITATION_PAIRS,
    PAGE_EVIDENCE,
    PERSON_COVERAGE,
    PERSON_GROUPS,
)

FEW_CITATIONS = 1_000
"""Up to this many, the driver groups them sooner than Spark would."""


def group_results(night: Night, queries: DataFrame) -> None:
    """Put the job's tables for these queries, unless none of them turns out to be a name."""
    settings, lists = night.settings.people, engine_lists(night)
    pooled = steps.pool(queries, lists, night.read(DOCUMENTS))
    results, count = night.warehouse.keep_counted(pooled, night.run_id)
    if not count:
        return
    earlier = night.history(PERSON_GROUPS, night.earlier_nights(settings.memory_nights))
    citations = steps.of_people(_with_evidence(night, results))
    citations = steps.with_people(citations, night.read(PEOPLE), earlier)
    group = _group_here if night.is_small(count, FEW_CITATIONS) else _group_on_spark
    choice = group(night, citations)
    if night.rows(PERSON_GROUPS):
        groups = night.read(PERSON_GROUPS)
        night.put(PERSON_COVERAGE, steps.coverage(lists, groups, settings.first_page))
        _record(night, choice)


def _with_evidence(night: Night, results: DataFrame) -> DataFrame:
    """Add what each result's page says about the name, reading only the pages that are new."""
    secret, keys = night.warehouse.secret(), ["content_hash", "name_hash"]
    # Spark shows a plan's literals, so it gets a digest of the key and not the key.
    salt = hmac.digest(secret, f"page_evidence {evidence.VERSION}".encode(), "sha256").hex()
    results = results.withColumn("name_hash", F.md5(F.concat(F.lit(salt), "name")))

    def read(missing: DataFrame) -> DataFrame:
        documents = night.read(DOCUMENTS).select("doc_id", *evidence.FIELDS)
        pages = missing.join(documents, "doc_id").repartition(parallelism(night.spark))
        return frames.apply(
            partial(evidence.read_pages, secret=secret), pages, PAGE_EVIDENCE.schema
        )

    known = night.cached(PAGE_EVIDENCE, keys, results.dropna(subset=keys), read)
    return results.join(known, keys, "left").drop(*keys)


def _group_here(night: Night, citations: DataFrame) -> Choice:
    rows = citations.toArrow()
    choice = choose_model(in_process.sample(rows), night.settings.people.method)
    groups, pairs = in_process.group(rows, choice.model)
    night.put(PERSON_GROUPS, groups)
    night.put(CITATION_PAIRS, pairs)
    return choice


def _group_on_spark(night: Night, citations: DataFrame) -> Choice:
    citations = night.keep(steps.numbered(citations))
    choice = choose_model(steps.sample(citations).toArrow(), night.settings.people.method)
    edges = steps.score_cells(citations, choice.model)
    names = night.keep(steps.group_names(citations, edges, choice.model))
    night.put(PERSON_GROUPS, names.select("query_id", F.inline("groups")))
    chosen = names.select("query_id", F.inline("pairs"))
    night.put(CITATION_PAIRS, steps.describe_pairs(chosen, citations, choice.model))
    return choice


def _record(night: Night, choice: Choice) -> None:
    model = json.dumps({"note": choice.note} | choice.model.parameters())
    night.put(MODELS, pa.table({"method": [night.settings.people.method], "model": [model]}))
    common = {"reference": "people", "queries": choice.queries}
    rows = [
        common
        | {"method": method, "measure": measure, "value": value}
        | {"note": f"in use, {choice.note}" if method == choice.method else None}
        for method, scores in choice.scores.items()
        for measure, value in scores.items()
    ]
    night.put(MODEL_VALIDATION, pa.Table.from_pylist(rows, MODEL_VALIDATION.schema))

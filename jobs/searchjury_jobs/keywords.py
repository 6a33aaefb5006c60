"""The keywords job: related keywords from the documents and from sessions' queries."""

import json
from dataclasses import asdict, replace

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from searchjury import frames
from searchjury.keywords.mining import mine
from searchjury.keywords.options import Options
from searchjury.keywords.records import KEYWORDS, TEXT_COLUMNS, document_keywords, text_keywords
from searchjury.relational import Frame, constant, union
from searchjury_jobs.night import Job, Night, Skip
from searchjury_jobs.tables.ingest import DOCUMENTS, SEARCHES
from searchjury_jobs.tables.keywords import (
    KEYWORD_HITS,
    KEYWORD_RECORDS,
    KEYWORD_ROC,
    KEYWORD_SOURCES,
    RELATED_KEYWORDS,
)

# Up to this many records, the driver mines them in less time than Spark takes to start the passes.
DRIVER_RECORDS = 50_000


def document_records(documents: DataFrame, limit: int) -> DataFrame:
    """Return one row per document: doc_id, keywords."""

    def keywords(batch: pa.Table) -> pa.Table:
        return pa.table({"doc_id": batch["doc_id"], "keywords": document_keywords(batch, limit)})

    schema = pa.schema([("doc_id", pa.string()), KEYWORDS])
    return frames.apply(keywords, documents.select("doc_id", "keywords", *TEXT_COLUMNS), schema)


def session_terms(searches: DataFrame) -> DataFrame:
    """Return one row per session: session, person, keywords. A search in none stands alone.

    The person is the user, else the session, else unknown. One who signs in during a session
    is the same person before it.
    """
    session = F.coalesce("session_key", "search_id").alias("session")
    signed_in = F.min("user_key").over(Window.partitionBy("session"))
    person = F.coalesce("user_key", signed_in, "session_key").alias("person")
    typed = searches.where(F.col("query").isNotNull()).withColumn("session", session)
    text = F.array_join(F.sort_array(F.collect_set("query")), " ").alias("text")
    sessions = typed.select("session", person, "query").groupBy("session", "person").agg(text)

    def keywords(batch: pa.Table) -> pa.Table:
        return batch.append_column(KEYWORDS, text_keywords(batch["text"]))

    schema = pa.schema([("session", pa.string()), ("person", pa.string()), KEYWORDS])
    return frames.apply(keywords, sessions, schema)


def session_records(sessions: DataFrame, min_users: int) -> DataFrame:
    """Return one row per session, with only those of its `keywords` that enough people typed."""
    terms = sessions.select("session", "person", F.explode_outer("keywords").alias("term"))
    public = terms.groupBy("term").agg((F.count_distinct("person") >= min_users).alias("public"))
    kept = F.sort_array(F.collect_list(F.when(F.col("public"), F.col("term"))))
    marked = terms.join(public.where("public"), "term", "left")
    return marked.groupBy("session", "person").agg(kept.alias("keywords")).select("keywords")


def run(night: Night) -> None:
    """Store each source's records, then mine them."""
    settings = night.settings
    options = Options(**settings.keywords.model_dump(exclude={"sources"}))
    sources: dict[str, tuple[DataFrame, Options]] = {}
    if "documents" in settings.keywords.sources and night.rows(DOCUMENTS):
        records = document_records(night.read(DOCUMENTS), options.max_per_record)
        sources["documents"] = records, options
    if "searches" in settings.keywords.sources and night.rows(SEARCHES, night.window):
        sessions = session_terms(night.history(SEARCHES, night.window))
        records = session_records(sessions, settings.min_users)
        # Two common terms may still spell out one person's query, so pairs have the floor too.
        floored = replace(options, min_together=max(options.min_together, settings.min_users))
        sources["searches"] = records.withColumn("doc_id", F.lit(None).cast("string")), floored
    if not sources:
        raise Skip("keywords.sources has no documents or searches to mine")

    tagged = [constant(records, "source", source) for source, (records, _) in sources.items()]
    night.put(KEYWORD_RECORDS, union(tagged))
    for source, (_, source_options) in sources.items():
        _mine_source(night, source, source_options)


def _stored_records(night: Night, source: str) -> Frame:
    if night.is_small(night.rows(KEYWORD_RECORDS), DRIVER_RECORDS):
        return night.read_small(KEYWORD_RECORDS).filter(pc.field("source") == source)
    return night.read(KEYWORD_RECORDS).where(F.col("source") == source)


def _mine_source(night: Night, source: str, options: Options) -> None:
    mined = mine(_stored_records(night, source).select(["keywords"]), options)
    vocabulary = mined.vocabulary
    summary = {"records": [vocabulary.records], "options": [json.dumps(asdict(options))]}
    results = {
        RELATED_KEYWORDS: mined.suggestions,
        KEYWORD_ROC: mined.roc,
        KEYWORD_HITS: pa.table({"keyword": vocabulary.keywords, "hits": vocabulary.hits}),
        KEYWORD_SOURCES: pa.table(summary),
    }
    for table, rows in results.items():
        night.put(table, constant(rows, "source", source))


JOB = Job(
    "keywords",
    reads=(DOCUMENTS, SEARCHES),
    writes=(RELATED_KEYWORDS, KEYWORD_ROC, KEYWORD_HITS, KEYWORD_RECORDS, KEYWORD_SOURCES),
    run=run,
)

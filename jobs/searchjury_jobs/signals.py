"""The signals job: each query's pooled results, ranked by content and by links."""

from collections.abc import Callable
from functools import partial

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from searchjury.frames import apply, is_spark, like
from searchjury.relational import Frame, collect, join, per_key, total
from searchjury.signals.content import CONTENT, analyse
from searchjury.signals.links import DAMPING, STEPS, edges, pagerank
from searchjury.signals.similarity import RANKINGS, Similarity, rank_by_text, ranked
from searchjury_jobs.night import Job, Night, Skip
from searchjury_jobs.shared_steps import LIST_TABLES, engine_lists, has_lists
from searchjury_jobs.tables.feedback import QUERY_TRAFFIC
from searchjury_jobs.tables.ingest import DOCUMENTS, QUERIES
from searchjury_jobs.tables.signals import DOCUMENT_TERMS, SIGNALS

# Up to these sizes the steps run in process: Spark's fixed costs would outweigh the work.
IN_PROCESS_BYTES = 8 << 20
IN_PROCESS_GRAPH = 2_000_000
STEPS_PER_ACTION = 4


def run(night: Night) -> None:
    """Rank the results of every query that has a list tonight."""
    if not night.rows(DOCUMENTS):
        raise Skip("no documents")
    if not has_lists(night):
        raise Skip("no result lists")
    stored = night.read(DOCUMENTS)
    contents = night.cached(
        DOCUMENT_TERMS, ["content_hash"], stored, partial(apply, analyse, schema=CONTENT)
    )
    small = night.is_small(sum(map(night.size, (DOCUMENT_TERMS, *LIST_TABLES))), IN_PROCESS_BYTES)

    def keep(rows: Frame) -> Frame:
        return collect(rows) if small else night.keep(rows)

    documents = keep(stored.select("doc_id", "url", "content_hash").join(contents, "content_hash"))
    texts = query_texts(night.read(QUERIES), night.read(QUERY_TRAFFIC))
    pools = keep(pool(engine_lists(night)).join(texts, "query_id", "left"))
    queries = total(pools.select(["query_id", "query"]), ["query_id", "query"])
    pools = pools.select(["query_id", "doc_id"])

    settings = night.settings.signals
    how = Similarity(settings.bm25_k1, settings.bm25_b, settings.top_terms)
    night.put(SIGNALS, rank_by_text(documents, queries, pools, how, keep))

    links = keep(edges(documents))
    count = links.count() if is_spark(links) else len(links)
    if count:
        doc_ids = documents.select(["doc_id"])
        if night.is_small(count + night.rows(DOCUMENTS), IN_PROCESS_GRAPH):
            scores = like(doc_ids, pagerank(collect(doc_ids), collect(links), STEPS))
        else:
            scores = distributed_pagerank(doc_ids, links, night.keep)
        results = join(pools, scores, ["doc_id"])
        night.put(SIGNALS, per_key(partial(ranked, "pagerank"), results, "query_id", RANKINGS))


def pool(lists: DataFrame) -> DataFrame:
    """Return each `query_id, doc_id` that some engine returned."""
    return lists.select("query_id", F.explode("doc_ids").alias("doc_id")).distinct()


def query_texts(listed: DataFrame, logged: DataFrame) -> DataFrame:
    """Return `query_id, query`: the text that the team lists, else one that users typed."""
    typed = logged.select("query_id", F.col("query").alias("typed"))
    both = listed.select("query_id", "query").unionByName(typed, allowMissingColumns=True)
    return both.groupBy("query_id").agg(F.coalesce(F.min("query"), F.min("typed")).alias("query"))


def distributed_pagerank(
    doc_ids: DataFrame, links: DataFrame, keep: Callable[[DataFrame], DataFrame]
) -> DataFrame:
    """Return what `pagerank` does, by joins."""
    outgoing = links.groupBy("source").agg((DAMPING / F.count("*")).alias("share"))
    shares = keep(links.join(outgoing, "source", "inner"))
    rank = doc_ids.withColumn("score", F.lit(1.0))
    for step in range(1, STEPS + 1):
        passed = shares.join(rank, shares["source"] == rank["doc_id"], "inner").select(
            F.col("target").alias("doc_id"), (F.col("share") * F.col("score")).alias("score")
        )
        inflow = passed.unionByName(doc_ids.withColumn("score", F.lit(1 - DAMPING)))
        rank = inflow.groupBy("doc_id").agg(F.sum("score").alias("score"))
        if step % STEPS_PER_ACTION == 0:
            rank = keep(rank)
    whole = rank.agg(F.sum("score").alias("whole"))
    return rank.crossJoin(whole).select("doc_id", (F.col("score") / F.col("whole")).alias("score"))


JOB = Job(
    "signals",
    reads=(DOCUMENTS, DOCUMENT_TERMS, QUERIES, QUERY_TRAFFIC, *LIST_TABLES),
    writes=(SIGNALS,),
    run=run,
)

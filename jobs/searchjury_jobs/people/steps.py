"""The Spark steps of the people job."""

from functools import partial

from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from searchjury import frames
from searchjury.people import cells, groups, pairs
from searchjury.people.model import Model
from searchjury.people.rarity import FULL_NAME
from searchjury.people.recognition import MIN_PERSONAL_SHARE
from searchjury.people.training import SAMPLE_CITATIONS, SAMPLE_QUERIES
from searchjury_jobs.spark.session import parallelism

KEYS = ["query_id", "doc_id"]


def pool(queries: DataFrame, lists: DataFrame, documents: DataFrame) -> DataFrame:
    """Return one row for each query and result, with the document's `content_hash` if it has one.

    Past the most that a name may have, the results that no engine ranks high are left out.
    """
    results = lists.join(queries, "query_id").select(
        "query_id", "name", "marked", F.posexplode("doc_ids").alias("place", "doc_id")
    )
    best = results.groupBy(*KEYS, "name", "marked").agg(F.min("place").alias("place"))
    by_place = F.row_number().over(Window.partitionBy("query_id").orderBy("place", "doc_id"))
    kept = best.withColumn("place", by_place).where(F.col("place") <= cells.MAX_CITATIONS)
    return kept.drop("place").join(documents.select("doc_id", "content_hash"), "doc_id", "left")


def of_people(citations: DataFrame) -> DataFrame:
    """Keep the marked queries, and those whose results write them as a person's name."""
    share = F.avg(F.col("personal").cast("int")).over(Window.partitionBy("query_id"))
    personal = F.col("marked") | (F.col("share") >= MIN_PERSONAL_SHARE)
    return citations.withColumn("share", share).where(personal).drop("share", "marked", "personal")


def with_people(citations: DataFrame, labels: DataFrame, earlier: DataFrame) -> DataFrame:
    """Add the labels as `persons`, and as `earlier_id` the group that a citation was last in."""
    persons = labels.groupBy(KEYS).agg(F.sort_array(F.collect_set("person")).alias("persons"))
    latest = earlier.groupBy(KEYS).agg(F.max_by("person_id", "date").alias("earlier_id"))
    return citations.join(persons, KEYS, "left").join(latest, KEYS, "left")


def numbered(citations: DataFrame, block_citations: int = cells.BLOCK_CITATIONS) -> DataFrame:
    """Add each citation's `number` within its query, and the query's `size` and `blocks`."""
    query = Window.partitionBy("query_id").orderBy("doc_id")
    size = F.count("*").over(
        query.rowsBetween(Window.unboundedPreceding, Window.unboundedFollowing)
    )
    counted = citations.withColumns({"number": F.row_number().over(query) - 1, "size": size})
    return counted.withColumn("blocks", F.ceil(F.col("size") / block_citations).cast("int"))


def sample(citations: DataFrame) -> DataFrame:
    """Return the rows that models learn from: labelled ones first, then those of larger names."""
    unlabelled = F.col("persons").isNull()
    queries = citations.groupBy("query_id", "size").agg(F.min(unlabelled).alias("unlabelled"))
    larger = F.least("size", F.lit(FULL_NAME)).desc()
    chosen = queries.orderBy("unlabelled", larger, *_shuffled("query_id")).limit(SAMPLE_QUERIES)
    query = Window.partitionBy("query_id").orderBy(unlabelled, *_shuffled("doc_id"))
    return (
        citations.join(F.broadcast(chosen), "query_id", "left_semi")
        .withColumn("place", F.row_number().over(query))
        .where(F.col("place") <= SAMPLE_CITATIONS)
        .select(*KEYS, "name", "items", "persons")
    )


def score_cells(citations: DataFrame, model: Model) -> DataFrame:
    """Return one row of edges for each cell, by a join of each query's blocks with each other."""
    # A citation goes to one cell for each block of its name, so one shuffle makes the whole join.
    met = citations.selectExpr(
        *("query_id", "name", "blocks", "struct(number, items) citation", "number % blocks own"),
        "explode(sequence(0, blocks - 1)) met",
    ).selectExpr("*", "least(own, met) block", "greatest(own, met) other")
    cell, on_left = ["query_id", "block", "other"], F.col("own") == F.col("block")
    # Left to itself, Spark would give all of a large name's cells to one task.
    spread = met.repartition(parallelism(citations.sparkSession), *cell)
    sides = spread.groupBy(*cell, "name", "blocks").agg(
        F.collect_list(F.when(on_left, F.col("citation"))).alias("left"),
        F.collect_list(F.when(~on_left, F.col("citation"))).alias("right"),
    )
    return frames.apply(partial(cells.score_cells, model=model), sides, cells.SCHEMA)


def group_names(citations: DataFrame, edges: DataFrame, model: Model) -> DataFrame:
    """Return one row for each query, with the lists `groups` and `pairs`."""
    tasks = parallelism(citations.sparkSession)
    fields = F.collect_list(
        F.struct("number", "doc_id", "marks", "mark_values", "earlier_id")
    ).alias("citations")
    names = citations.repartition(tasks, "query_id").groupBy("query_id", "name").agg(fields)
    edges = (
        edges.repartition(tasks, "query_id")
        .groupBy("query_id")
        .agg(F.collect_list("edges").alias("edges"))
    )
    joined = names.join(edges.hint("merge"), "query_id")
    return frames.apply(partial(groups.group_names, model=model), joined, groups.SCHEMA)


def describe_pairs(chosen: DataFrame, citations: DataFrame, model: Model) -> DataFrame:
    """Return one row for each chosen pair, with its confidences and its evidence."""
    first = citations.selectExpr(
        "query_id", "name", "doc_id doc_a", "items items_a", "`values` values_a"
    )
    second = citations.selectExpr("query_id", "doc_id doc_b", "items items_b")
    joined = (
        chosen.join(second, ["query_id", "doc_b"])
        .repartition(parallelism(chosen.sparkSession), "query_id", "doc_a")
        .join(first, ["query_id", "doc_a"])
    )
    return frames.apply(partial(pairs.describe_pairs, model=model), joined, pairs.SCHEMA)


def coverage(lists: DataFrame, person_groups: DataFrame, first_page: int) -> DataFrame:
    """Return one row for each engine and person query, with the people on its first page."""
    found = person_groups.groupBy("query_id").agg(
        F.count_distinct("person_id").alias("people_found")
    )
    searches = F.sum(F.coalesce("searches", F.lit(1))).alias("searches")
    page = ["engine", "query_id", "people_found", "page"]
    pages = (
        lists.join(found, "query_id")
        .withColumn("page", F.slice("doc_ids", 1, first_page))
        .groupBy(page)
        .agg(searches)
    )
    covered = (
        pages.withColumn("doc_id", F.explode_outer("page"))
        .join(person_groups, KEYS, "left")
        .groupBy(*page, "searches")
        .agg(F.size(F.collect_set("person_id")).alias("people"))
    )
    mean = F.sum(F.col("people") * F.col("searches")) / F.sum("searches")
    return covered.groupBy(page[:-1]).agg(mean.alias("people"))


def _shuffled(key: str) -> list[Column]:
    """Return an order that looks random, and that the in-process sample can follow too."""
    return [F.crc32(F.col(key).cast("binary")), F.col(key)]

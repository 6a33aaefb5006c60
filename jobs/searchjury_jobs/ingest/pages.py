"""From stored pages and events to searches as their users saw them."""

from datetime import date

import pyarrow.compute as pc
from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from searchjury_jobs.night import Night
from searchjury_jobs.store.warehouse import DRIVER_ROWS
from searchjury_jobs.tables.ingest import SEARCHES

_FACTS = (
    "timestamp",
    "engine",
    "query_id",
    "query",
    "segment",
    "user_key",
    "session_key",
    "refined",
)
_SEARCH = ("date", "search_id", *_FACTS, "results")


def whole_searches(
    night: Night, days: list[date], events: DataFrame
) -> tuple[DataFrame, DataFrame]:
    """Return one row per search of these days, and the events under those searches' ids.

    Pages are merged, and a rank that was not logged is null in the list.
    """
    pages = night.history(SEARCHES, days)
    searches = pages.select(*_SEARCH)
    if not _has_pages(night, days):
        return searches, events
    aliases = night.keep(paged_searches(pages))
    plain = searches.join(aliases, ["date", "search_id"], "left_anti")
    merged = merge_pages(pages.join(aliases, ["date", "search_id"]))
    moved = aliases.where(F.col("root") != F.col("search_id")).select("search_id", "root")
    events = events.join(moved, "search_id", "left")
    events = events.withColumn("search_id", F.coalesce("root", "search_id")).drop("root")
    return plain.unionByName(merged), events


def _has_pages(night: Night, days: list[date]) -> bool:
    """Tell whether some search is more than one first page. Most logs have no such search."""
    if night.is_small(night.rows(SEARCHES, days), DRIVER_ROWS):
        pages = night.warehouse.read(SEARCHES, days, ["search_id", "offset"])
        repeats = len(pc.unique(pages["search_id"])) < len(pages)
        return repeats or bool(pc.max(pages["offset"]).as_py())
    searches = night.history(SEARCHES, days).groupBy(F.xxhash64("search_id"))
    sizes = searches.agg((F.count("*") + F.max("offset")).alias("size"))
    return sizes.where(F.col("size") > 1).count() > 0


def best_page_first() -> list[Column]:
    """Return the order among records of one page: whole lines, then full lists, then the first."""
    logged = F.coalesce(F.size(F.array_compact("results")), F.lit(-1))
    content = F.xxhash64("engine", "query_id", "query", "segment", "refined", "results")
    return [F.coalesce("unterminated", F.lit(False)), -logged, F.col("timestamp"), content]


def paged_searches(pages: DataFrame) -> DataFrame:
    """Return date, search_id and `root` of each search that is not one first page.

    A later page with an id of its own continues the latest first page of the same session or
    user, engine and query. That page's id is then the root of both.
    """
    who = F.coalesce("session_key", "user_key").alias("who")
    same = ["date", "who", "engine", "query_id", "refined"]
    facts = pages.select("search_id", "timestamp", "offset", who, *set(same) - {"who"})
    later = facts.where(F.col("offset") > 0)
    first = facts.where(F.col("offset") == 0).select(
        *same, F.struct("timestamp", "search_id").alias("first")
    )
    own_first = F.col("first.search_id") == F.col("search_id")
    before = own_first | (F.col("first.timestamp") <= F.col("timestamp"))
    choice = F.max(F.when(before, F.struct(own_first, "first")))["first"]["search_id"]
    links = (
        later.join(first, same, "left")
        .groupBy("date", "search_id")
        .agg(F.coalesce(choice, "search_id").alias("root"))
    )
    repeated = pages.groupBy("date", "search_id").count().where(F.col("count") > 1)
    ends = links.select("date", F.col("root").alias("search_id")).union(repeated.drop("count"))
    every = links.unionByName(ends, allowMissingColumns=True).groupBy("date", "search_id")
    return every.agg(F.coalesce(F.max("root"), "search_id").alias("root"))


def merge_pages(pages: DataFrame) -> DataFrame:
    """Return one row per root, with each page's results at their ranks."""
    page = Window.partitionBy("date", "root", "offset").orderBy(*best_page_first())
    best = pages.withColumn("place", F.row_number().over(page)).where(F.col("place") == 1)
    at_ranks = F.concat(F.array_repeat(F.lit(None).cast("string"), "offset"), "results")
    lists = F.array_sort(F.collect_list(F.struct("offset", at_ranks.alias("results"))))["results"]
    merged = F.aggregate(
        lists,
        F.lit(None).cast("array<string>"),
        lambda so_far, more: F.coalesce(F.zip_with(so_far, more, F.nvl), so_far, more),
    )
    searches = best.groupBy("date", F.col("root").alias("search_id")).agg(
        F.min_by(F.struct(*_FACTS), "offset").alias("first"), merged.alias("results")
    )
    return searches.select("date", "search_id", "first.*", "results")

"""From stored pages and events to searches as their users saw them."""

from collections.abc import Iterable
from datetime import date, timedelta

import pyarrow.compute as pc
from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from searchjury_jobs.night import Night
from searchjury_jobs.tables.ingest import EVENTS, SEARCHES
from searchjury_jobs.warehouse import DRIVER_ROWS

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
_EVENT = ("timestamp", "action", "doc_id", "dwell_seconds", "copied_words")


def visits(night: Night, days: Iterable[date], about: DataFrame | None = None) -> DataFrame:
    """Return one row per search of these days: its facts, its `results` and its `events`.

    Pages are merged, and a rank that was not logged is null in the list. A list that was not
    logged at all is rebuilt from impressions, or else is null. Events are in time order,
    and get the columns that `about` has for their `doc_id`.
    """
    days = list(days)
    reach = range(-1, night.settings.input.late_days + 1)
    pages = night.history(SEARCHES, days)
    events = night.history(EVENTS, {day + timedelta(step) for day in days for step in reach})
    searches = pages.select(*_SEARCH)
    if _may_have_pages(night, days):
        aliases = night.keep(paged_searches(pages))
        plain = searches.join(aliases, ["date", "search_id"], "left_anti")
        searches = plain.unionByName(merge_pages(pages.join(aliases, ["date", "search_id"])))
        moved = aliases.where(F.col("root") != F.col("search_id")).select("search_id", "root")
        events = events.join(moved, "search_id", "left")
        events = events.withColumn("search_id", F.coalesce("root", "search_id"))
    if about is not None:
        events = events.join(about, "doc_id", "left")
    extra = [] if about is None else [name for name in about.columns if name != "doc_id"]
    return attach_events(searches, events, [*_EVENT, *extra], night.settings.input.late_days)


def _may_have_pages(night: Night, days: list[date]) -> bool:
    """Tell whether some search may be more than one first page. Only a small log is looked at."""
    if night.rows(SEARCHES, days) > DRIVER_ROWS:
        return True
    pages = night.warehouse.read(SEARCHES, days, ["search_id", "offset"])
    return bool(pc.max(pages["offset"]).as_py()) or len(pc.unique(pages["search_id"])) < len(pages)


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


def attach_events(
    searches: DataFrame, events: DataFrame, fields: list[str], late_days: int
) -> DataFrame:
    """Return each search with its events, and with what only its events tell."""
    details = F.struct(*fields, "date", "position", "session_key", "unterminated")
    per_search = events.groupBy("search_id").agg(F.collect_list(details).alias("all"))
    joined = searches.join(per_search, "search_id", "left")
    near = F.filter("all", lambda e: F.datediff(e["date"], "date").between(-1, late_days))
    joined = joined.withColumn("all", F.sort_array(F.coalesce(near, F.array())))

    def superseded(event: Column) -> Column:
        """Tell the torn form of a line that was read again once it was whole."""
        return F.coalesce(event["unterminated"], F.lit(False)) & F.exists(
            "all",
            lambda other: (
                ~other["unterminated"]
                & (other["timestamp"] == event["timestamp"])
                & other["action"].startswith(event["action"])
                & F.ifnull(other["doc_id"], F.lit("")).startswith(
                    F.ifnull(event["doc_id"], F.lit(""))
                )
            ),
        )

    kept = F.filter("all", lambda e: (e["action"] != "impression") & ~superseded(e))
    impressions = F.filter("all", lambda e: (e["action"] == "impression") & ~superseded(e))
    in_order = F.sort_array(
        F.transform(impressions, lambda e: F.struct(e["position"], e["timestamp"], e["doc_id"]))
    )
    rebuilt = F.array_distinct(F.array_compact(in_order["doc_id"]))
    return joined.withColumns(
        {
            "results": F.coalesce("results", F.when(F.size(rebuilt) > 0, rebuilt)),
            "session_key": F.coalesce("session_key", F.array_min("all.session_key")),
            "events": F.transform(kept, lambda e: F.struct(*(e[n].alias(n) for n in fields))),
        }
    ).select(*_SEARCH, "events")

"""The list that stands for an engine's answer to a query, where it showed many."""

import pyarrow as pa
import pyarrow.compute as pc

from searchjury.frames import is_spark
from searchjury.relational import Frame, top, total

_KEYS = ["engine", "query_id"]


def cut(lists: Frame, depth: int) -> Frame:
    """Return the lists with only their first results."""
    if is_spark(lists):
        from pyspark.sql import functions as F

        return lists.withColumn("doc_ids", F.slice("doc_ids", 1, depth))
    doc_ids = pc.list_slice(lists["doc_ids"], 0, depth)
    return lists.set_column(lists.column_names.index("doc_ids"), "doc_ids", doc_ids)


def most_shown(lists: Frame) -> Frame:
    """Return engine, query_id, doc_ids and searches of each engine's usual list for each query."""
    lists = lists.select([*_KEYS, "doc_ids", "searches"])
    if is_spark(lists):
        return top(total(lists, [*_KEYS, "doc_ids"]), _KEYS, "searches", "doc_ids", 1)
    # Arrow neither groups nor sorts by lists. As text, they sort as they do in Spark.
    spelled = lists.drop_columns("doc_ids").append_column(
        "text", pc.binary_join(lists["doc_ids"], "\0")
    )
    groups = spelled.append_column("row", pa.arange(0, len(lists))).group_by([*_KEYS, "text"])
    usual = top(
        groups.aggregate([("searches", "sum"), ("row", "min")]), _KEYS, "searches_sum", "text", 1
    )
    return lists.take(usual["row_min"]).set_column(3, "searches", usual["searches_sum"])

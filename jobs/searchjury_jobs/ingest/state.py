"""Replace a state table with its folder's parsed rows, one row per key."""

import pyarrow as pa
import pyarrow.compute as pc

from searchjury.formats.state import KEYS, settle
from searchjury.relational import constant
from searchjury.text import fold_all
from searchjury_jobs.ingest.unique import Unique
from searchjury_jobs.night import Night
from searchjury_jobs.store.warehouse import DataFile, count_rows
from searchjury_jobs.tables.base import COUNT, FLAG, Table
from searchjury_jobs.tables.ingest import JUDGMENTS, QUERIES, RUNS


def replace_state(night: Night, table: Table, parsed: list[DataFile]) -> int:
    """Make the parsed files the table's content, and return how many rows were merged away."""
    day = night.date

    def winners(rows: pa.Table) -> pa.Table:
        return constant(settle(table.name, rows.drop_columns("date")), "date", day)

    extra = pa.field("repeats" if table is RUNS else "line", COUNT)
    unique = Unique(table, tuple(KEYS[table.name]), winners, (extra,))
    files = unique.files(night, _with_listed_ids(night, parsed) if table is JUDGMENTS else parsed)
    night.warehouse.commit(table, files, night.warehouse.files(table))
    return max(count_rows(parsed) - count_rows(files), 0)


def _with_listed_ids(night: Night, files: list[DataFile]) -> list[DataFile]:
    """Give judgments that name their query by text the ids that queries/ has for that text."""
    warehouse, flag = night.warehouse, pa.schema([("by_text", FLAG)])
    by_text = [file for file in files if pc.any(warehouse.staged_rows(flag, [file])[0]).as_py()]
    if not by_text:
        return files
    queries = warehouse.read(QUERIES, columns=["query_id", "query"])
    listed = pa.table({"query_id": fold_all(queries["query"]), "listed": queries["query_id"]})
    listed = constant(listed, "by_text", True)
    result = [file for file in files if file not in by_text]
    for file in by_text:
        rows = warehouse.staged_rows(JUDGMENTS.schema.append(flag.field(0)), [file])
        rows = rows.join(listed, ["query_id", "by_text"])
        ids = pc.coalesce(rows["listed"], rows["query_id"])
        rows = rows.drop_columns("query_id").append_column("query_id", ids)
        result += warehouse.stage(JUDGMENTS, rows, night.run_id, night.date)
    return result

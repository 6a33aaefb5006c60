"""Rewrite a table's files with some rows gone or changed, and delete the files that held them."""

from collections.abc import Callable, Iterable
from datetime import date
from functools import partial

import pyarrow as pa

from searchjury_jobs.store.location import Location
from searchjury_jobs.store.warehouse import DataFile, Warehouse, count_rows, write_file
from searchjury_jobs.tables.base import RUN_ID, Table

Edit = Callable[[pa.Table], pa.Table]
Spread = Callable[[Callable[[DataFile], list[DataFile]], list[DataFile]], Iterable[list[DataFile]]]


def rewrite(
    warehouse: Warehouse, table: Table, edit: Edit, spread: Spread = map
) -> tuple[int, set[date]]:
    """Apply the edit to every file. Return how many rows went, and the days that changed.

    No predicate is committed, since Delta's log would keep its values. `spread` maps over files.
    """
    files = warehouse.files(table)
    results = spread(partial(_rewrite_file, warehouse.root, table, edit), files)
    changed = [(old, new) for old, new in zip(files, results, strict=True) if new != [old]]
    removed, added = [old for old, _ in changed], [file for _, new in changed for file in new]
    warehouse.commit(table, added, removed)
    return count_rows(removed) - count_rows(added), {file.day for file in removed}


def _rewrite_file(root: Location, table: Table, edit: Edit, file: DataFile) -> list[DataFile]:
    schema = table.schema.append(RUN_ID).remove_metadata()
    rows = Warehouse(root).staged_rows(schema, [file])
    edited = edit(rows)
    if len(edited) == len(rows) and all(
        # NaN is unequal to itself, and no edit touches numbers.
        edited[c.name].equals(rows[c.name])
        for c in schema
        if "string" in str(c.type)
    ):
        return [file]
    if not len(edited):
        return []
    return [write_file(root, f"{table.name}/rewritten", edited, file.day, file.job)]

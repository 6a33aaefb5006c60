"""The regression gate of `nightly --fail-on regression`."""

from datetime import date

from searchjury.changes.verdicts import WORSE
from searchjury.evaluation.tables import printable
from searchjury_jobs.store.warehouse import Warehouse
from searchjury_jobs.tables.report import METRIC_CHANGES


def regressions(warehouse: Warehouse, day: date) -> list[str]:
    """Return a line for each engine whose headline measure got worse. It names no query."""
    rows = warehouse.read(METRIC_CHANGES, [day], where={"verdict": WORSE, "headline": True})
    return [
        f"{day}: {printable(row['engine'])} got worse: {row['measure']} by {row['reference']} went "
        f"from {row['before']:.4f} to {row['value']:.4f}, "
        f"{row['same_queries']:+.4f} on the same queries"
        for row in rows.sort_by("engine").to_pylist()
    ]

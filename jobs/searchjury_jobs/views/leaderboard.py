"""A night's engines, best first, as text."""

from datetime import date

from searchjury.evaluation.grid import WHOLE
from searchjury.evaluation.tables import render, with_interval
from searchjury_jobs.store.warehouse import Warehouse
from searchjury_jobs.tables.evaluate import ENGINE_COMPARISONS, ENGINE_METRICS


def leaderboard(warehouse: Warehouse, day: date) -> str:
    """Return the headline figure of each engine and its verdict against the next, or ""."""
    rows = warehouse.read(
        ENGINE_METRICS, [day], where={"segment": WHOLE, "headline": True}
    ).to_pylist()
    if not rows:
        return ""
    chosen = {key: rows[0][key] for key in ("reference", "measure", "segment")}
    verdicts = {
        frozenset((pair["engine_a"], pair["engine_b"])): pair["verdict"]
        for pair in warehouse.read(ENGINE_COMPARISONS, [day], where=chosen).to_pylist()
    }
    rows.sort(key=lambda row: (row["value"] * (1 if row["lower_is_better"] else -1), row["engine"]))
    below = [row["engine"] for row in rows[1:]]
    lines = [
        (
            place,
            row["engine"],
            with_interval(row["value"], row["ci_low"], row["ci_high"]),
            row["queries"],
            None if row["judged_share"] is None else f"{row['judged_share']:.0%}",
            verdicts.get(frozenset((row["engine"], following))),
        )
        for place, (row, following) in enumerate(zip(rows, [*below, None], strict=True), 1)
    ]
    header = [
        "#",
        "engine",
        f"{chosen['measure']} (95% interval)",
        "queries",
        "judged",
        "against the next",
    ]
    return f"Leaderboard of {day}, by {chosen['reference']}\n\n{render(header, lines)}"

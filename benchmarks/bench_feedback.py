"""Ingest and feedback of a day's log, cold, from JSON Lines to Delta.

`sql`: five million searches with their events, against the same tables by plain Spark SQL.
`growth`: a tenth of that and all of it, with one query holding a third of the traffic.
"""

import sys
import tempfile
from pathlib import Path

import pandas as pd
from deltalake import DeltaTable

from harness import SEARCHJURY, Timing, options, show, time_command
from searchjury.synthetic import Scenario, write_input

SEARCHES = 5_000_000
KEYS = {
    "feedback": ["query_id", "doc_id"],
    "feedback_grades": ["query_id", "doc_id"],
    "query_traffic": ["engine", "query_id", "segment"],
    "position_counts": ["engine", "query_id", "doc_id", "rank"],
}


def write_log(folder: Path, searches: int, seed: int, hot_query: float = 0) -> Path:
    topics = max(searches // 1000, 10)
    scenario = Scenario(seed, days=1, searches=searches, topics=topics, hot_query=hot_query)
    write_input(scenario, folder, folders=["searches", "events"])
    return folder


def nightly(source: Path, warehouse: Path) -> Timing:
    paths = ["--input", source, "--warehouse", warehouse]
    only = ["--date", "2026-01-01", "--only", "ingest,feedback"]
    return time_command([SEARCHJURY, "nightly", *paths, *only])


def read(warehouse: Path, name: str) -> pd.DataFrame:
    return DeltaTable(warehouse / name).to_pyarrow_table(engine="datafusion").to_pandas()


def check_equal(ours: Path, peer: Path) -> None:
    for name, keys in KEYS.items():
        mine, theirs = (
            read(side, name).sort_values(keys, ignore_index=True) for side in (ours, peer)
        )
        pd.testing.assert_frame_equal(mine[theirs.columns], theirs, check_dtype=False, atol=1e-6)
    for name in ("result_lists", "user_traffic"):
        mine, theirs = (
            read(side, name).select_dtypes("number").describe() for side in (ours, peer)
        )
        pd.testing.assert_frame_equal(mine, theirs, check_like=True)


def against_sql(work: Path, searches: int, seed: int) -> None:
    source = write_log(work / "input", searches, seed)
    ours = nightly(source, work / "ours")
    script = Path(__file__).with_name("plain_feedback.py")
    peer = time_command([sys.executable, script, source, work / "peer"])
    show(f"ingest and feedback, {searches:,} searches", ours, "Spark SQL", peer)
    check_equal(work / "ours", work / "peer")


def growth(work: Path, searches: int, seed: int) -> None:
    for count in (searches // 10, searches):
        source = write_log(work / f"input-{count}", count, seed, hot_query=1 / 3)
        timing = nightly(source, work / f"warehouse-{count}")
        print(
            f"ingest and feedback, {count:,} searches, a third of them one query: "
            f"{timing.seconds:.1f} s, {timing.peak_megabytes:.0f} MB"
        )


if __name__ == "__main__":
    chosen = options(__doc__)
    for name, case in {"sql": against_sql, "growth": growth}.items():
        if name in (chosen.only or [name]):
            with tempfile.TemporaryDirectory() as work:
                case(Path(work), int(SEARCHES * chosen.scale), chosen.seed)

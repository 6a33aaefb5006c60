"""Ingest and feedback of a day's log, cold, from JSON Lines to Delta.

Both cases run beside plain Spark SQL that writes the same tables.
sql: five million searches of ten results, on Zipf-distributed queries, with their events.
awkward: 500,000 searches in gzip, with long ids that are not ASCII, and a third on one query.
"""

import gzip
import sys
import tempfile
from pathlib import Path

import pandas as pd
from deltalake import DeltaTable

from harness import SEARCHJURY, Timing, options, picked, show, time_command
from searchjury.synthetic import Scenario, write_input

LONG_PREFIX = "https://shop.example/katalog/größen/商品/ürünler/détails?id="
KEYS = {
    "feedback": ["query_id", "doc_id"],
    "feedback_grades": ["query_id", "doc_id"],
    "query_traffic": ["engine", "query_id", "segment"],
    "position_counts": ["engine", "query_id", "doc_id", "rank"],
}


def write_log(folder: Path, searches: int, seed: int, hot_query: float = 0) -> None:
    topics = max(searches // 1000, 10)
    scenario = Scenario(seed, days=1, searches=searches, topics=topics, hot_query=hot_query)
    write_input(scenario, folder, folders=["searches", "events"])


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


def against_sql(work: Path, title: str) -> None:
    ours = nightly(work / "input", work / "ours")
    script = Path(__file__).with_name("plain_feedback.py")
    peer = time_command([sys.executable, script, work / "input", work / "peer"])
    show(f"ingest and feedback, {title}", ours, "Spark SQL", peer)
    check_equal(work / "ours", work / "peer")


def sql(work: Path, scale: float, seed: int) -> None:
    searches = round(5_000_000 * scale)
    write_log(work / "input", searches, seed)
    against_sql(work, f"{searches:,} searches")


def awkward(work: Path, scale: float, seed: int) -> None:
    searches = round(500_000 * scale)
    write_log(work / "input", searches, seed, hot_query=1 / 3)
    for file in list((work / "input").rglob("*.jsonl")):
        text = file.read_bytes().replace(b'"doc-', f'"{LONG_PREFIX}'.encode())
        text = text.replace(b'"search_id":"', '"search_id":"поиск/2026-01-01/'.encode())
        file.with_suffix(".jsonl.gz").write_bytes(gzip.compress(text, 1))
        file.unlink()
    against_sql(work, f"{searches:,} searches, gzip, long ids, a hot query")


if __name__ == "__main__":
    chosen = options(__doc__)
    cases = {"sql": sql, "awkward": awkward}
    for name in picked(chosen.only, cases)[0]:
        with tempfile.TemporaryDirectory() as work:
            cases[name](Path(work), chosen.scale, chosen.seed)

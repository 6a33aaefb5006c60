"""Time fusion by RRF beside ranx, a plain Python loop and plain Spark SQL, on synthetic runs.

The loop is many times as fast as ranx, which runs once: on files, in the wide shape's full size.
--only takes that case (ranx), interfaces (files, dicts, pandas, arrow, spark) and shapes (deep,
wide, long_ids, non_ascii, gzip).
"""

import inspect
import sys
import tempfile
from functools import partial
from pathlib import Path

import duckdb
import pandas as pd
import pyarrow as pa

import searchjury
from harness import SEARCHJURY, options, picked, show, time_call, time_command
from synthetic_runs import QUICKER, SHAPES, as_dict, held_as, in_spark, spark_for, write_trec


def plain_rrf(runs):
    fused = {}
    for run in runs:
        for query, scores in run.items():
            own = fused.setdefault(query, {})
            for place, doc in enumerate(sorted(scores, key=scores.get, reverse=True), 61):
                own[doc] = own.get(doc, 0) + 1 / place
    return {q: dict(sorted(own.items(), key=lambda pair: -pair[1])) for q, own in fused.items()}


PLAIN = f"""
import collections, gzip, sys
{inspect.getsource(plain_rrf)}
def read(path):
    run = collections.defaultdict(dict)
    for line in gzip.open(path, "rt") if path.endswith(".gz") else open(path):
        query, _, doc, _, score, _ = line.split()
        run[query][doc] = float(score)
    return run
with open(sys.argv[1], "w") as file:
    for query, own in plain_rrf(map(read, sys.argv[2:])).items():
        ranked = enumerate(own.items(), 1)
        file.writelines(f"{{query}} Q0 {{doc}} {{n}} {{s}} rrf\\n" for n, (doc, s) in ranked)
"""
RANX = """
import sys
from ranx import Run, fuse
runs = [Run.from_file(path, kind="trec") for path in sys.argv[2:]]
fuse(runs, norm=None, method="rrf").save(sys.argv[1], kind="trec")
"""
SPARK_SQL = """
SELECT *, row_number() OVER (PARTITION BY query_id ORDER BY score DESC, doc_id DESC) AS rank
FROM (
  SELECT query_id, doc_id, sum(1D / (60 + place)) AS score
  FROM (SELECT *, row_number() OVER (PARTITION BY engine, query_id ORDER BY score DESC) AS place
        FROM (SELECT /*+ REPARTITION(query_id) */ * FROM results))
  GROUP BY query_id, doc_id)
"""


def check_same(ours, theirs):
    """Both give each pair the same score. They may order equal scores differently."""
    differing = """
        select count(*) from ours full join theirs using (query_id, doc_id)
        where not coalesce(abs(ours.score - theirs.score) < 1e-12, false)
    """
    assert duckdb.sql("select count(*) > 0 from ours").fetchall() == [(True,)]
    assert duckdb.sql(differing).fetchall() == [(0,)]


def as_frame(fused):
    """Return the rows of `{query: {doc: score}}`, as columns."""
    columns = {"query_id": [], "rank": [], "doc_id": [], "score": []}
    for query, own in fused.items():
        columns["query_id"] += [query] * len(own)
        columns["rank"] += range(1, len(own) + 1)
        columns["doc_id"] += own
        columns["score"] += own.values()
    return columns


def on_files(work, folder, paths, peer_name, script):
    outputs = folder / "ours", folder / "theirs"
    ours = time_command([SEARCHJURY, "fuse", *paths, "--method", "rrf", "-o", outputs[0]])
    peer = time_command([sys.executable, "-c", script, outputs[1], *paths])
    names = ["query_id", "Q0", "doc_id", "rank", "score", "tag"]
    check_same(*(duckdb.read_csv(path, sep=" ", header=False, names=names) for path in outputs))
    show(work, ours, peer_name, peer)


def against_ranx(seed, shape, folder):
    # ranx compiles its kernels on first use, and keeps them.
    _, *few = write_trec(folder, *shape._replace(queries=10).make(seed))
    time_command([sys.executable, "-c", RANX, folder / "theirs", *few])
    _, *paths = write_trec(folder, *shape.make(seed))
    on_files(f"fuse, files, wide, {shape}", folder, paths, "ranx", RANX)


def in_python(work, interface, runs):
    """Both sides return the kind that they were given."""

    def plain(given):
        fused = plain_rrf(as_dict(run, "score") for run in given.values())
        if interface == "dicts":
            return fused
        return (pd.DataFrame if interface == "pandas" else pa.table)(as_frame(fused))

    searchjury.fuse({name: held_as(interface, run[:10], "score") for name, run in runs.items()})
    given = {name: held_as(interface, run, "score") for name, run in runs.items()}
    ours, peer = (time_call(partial(call, given)) for call in (searchjury.fuse, plain))
    answers = (as_frame(t.result) if interface == "dicts" else t.result for t in (ours, peer))
    check_same(*map(pa.table, answers))
    show(work, ours, "a Python loop", peer)


def on_spark(session, folder, judgments, runs):
    """Return both sides' timings, from Parquet to Parquet."""
    _, results = in_spark(session, folder, judgments, runs)
    ours, theirs = (str(Path(tempfile.mkdtemp(dir=folder), "fused")) for _ in range(2))
    own = time_call(lambda: searchjury.fuse(results).write.parquet(ours))
    peer = time_call(lambda: session.sql(SPARK_SQL).write.parquet(theirs))
    check_same(*(duckdb.read_parquet(f"{path}/*.parquet") for path in (ours, theirs)))
    return own, peer


def main(seed, scale, only, folder):
    interfaces = ["files", "dicts", "pandas", "arrow"]
    cases, names = picked(only, [*interfaces, "spark", "ranx"], [n for n in SHAPES if n != "small"])
    shapes = {name: SHAPES[name].scaled(scale * QUICKER.get(name, 1)) for name in names}
    for name, shape in shapes.items() if set(cases) & set(interfaces) else ():
        judgments, runs = shape.make(seed)
        for interface in (each for each in interfaces if each in cases):
            work = f"fuse, {interface}, {name}, {shape}"
            if interface == "files":
                _, *paths = write_trec(folder, judgments, runs, shape.gzip)
                on_files(work, folder, paths, "a Python loop", PLAIN)
            elif not shape.gzip:
                in_python(work, interface, runs)
    if "ranx" in cases and "wide" in names:
        against_ranx(seed, SHAPES["wide"].scaled(scale), folder)
    if "spark" in cases:
        with spark_for(SHAPES["wide"].scaled(scale), folder) as session:
            for name, shape in shapes.items():
                if not shape.gzip:
                    on_spark(session, folder, *shape.scaled(0.1).make(seed))
                    ours, peer = on_spark(session, folder, *shape.make(seed))
                    show(f"fuse, spark, {name}, {shape}", ours, "Spark SQL", peer)


if __name__ == "__main__":
    chosen = options(__doc__)
    with tempfile.TemporaryDirectory() as name:
        main(chosen.seed, chosen.scale, chosen.only, Path(name))

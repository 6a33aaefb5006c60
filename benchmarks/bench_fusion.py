"""Time `searchjury fuse` beside ranx on 20M synthetic results, files in and file out."""

import sys
import tempfile
from pathlib import Path

import duckdb

from bench_evaluation import synthetic, write_trec
from harness import SEARCHJURY, options, show, time_command

RANX = """
import sys
from ranx import Run, fuse
runs = [Run.from_file(path, kind="trec") for path in sys.argv[2:]]
fuse(runs, norm=None, method="rrf").save(sys.argv[1], kind="trec")
"""
DIFFERING = """
select count(*) from read_csv($1, delim = ' ', header = false) as ours
full join read_csv($2, delim = ' ', header = false) as theirs using (column0, column2)
where not coalesce(abs(ours.column4 - theirs.column4) < 1e-12, false)
"""


def write_runs(folder, seed, queries):
    return write_trec(folder, *synthetic(seed, engines=4, queries=queries, depth=100, judged=20))[
        1:
    ]


def main():
    chosen = options(__doc__)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        ours, theirs = folder / "ours", folder / "theirs"
        # ranx compiles its kernels on first use, and keeps them.
        time_command([sys.executable, "-c", RANX, theirs, *write_runs(folder, chosen.seed, 10)])
        runs = write_runs(folder, chosen.seed, round(50_000 * chosen.scale))
        own = time_command([SEARCHJURY, "fuse", *runs, "--method", "rrf", "-o", ours])
        peer = time_command([sys.executable, "-c", RANX, theirs, *runs])
        show("fuse by RRF", own, "ranx", peer)
        assert duckdb.execute(DIFFERING, [str(ours), str(theirs)]).fetchone() == (0,)


if __name__ == "__main__":
    main()

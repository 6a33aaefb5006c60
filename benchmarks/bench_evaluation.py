"""Time evaluation beside pytrec_eval, ir_measures, ranx and plain Spark SQL, on synthetic runs.

Cases: files, one_run, small_frames, large_frames, compare, spark.
"""

import json
import sys
import tempfile
from pathlib import Path
from timeit import repeat

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as csv
import pyarrow.parquet as pq
from pyarrow.fs import LocalFileSystem

import searchjury
from harness import SEARCHJURY, Timing, options, show, time_call, time_command
from searchjury.arrays import flatten, owners

# Ours, trec_eval's and ranx's names.
MEASURES = {
    "nDCG@10": ("ndcg_cut_10", "ndcg@10"),
    "AP": ("map", "map"),
    "RR": ("recip_rank", "mrr"),
    "P@10": ("P_10", "precision@10"),
    "R@100": ("recall_100", "recall@100"),
}
TREC_NAMES, RANX_NAMES = (list(names) for names in zip(*MEASURES.values(), strict=True))

PYTREC_EVAL = f"""
import json, sys, pytrec_eval
evaluator = pytrec_eval.RelevanceEvaluator(pytrec_eval.parse_qrel(open(sys.argv[1])), {TREC_NAMES})
for path in sys.argv[2:]:
    values = evaluator.evaluate(pytrec_eval.parse_run(open(path))).values()
    print(json.dumps([sum(v[name] for v in values) / len(values) for name in {TREC_NAMES}]))
"""

SPARK_SQL = """
WITH ranked AS (
  SELECT *, row_number() OVER by_score AS rank, sum(int(grade >= 1)) OVER by_score AS found
  FROM results LEFT JOIN judgments USING (query_id, doc_id)
  WINDOW by_score AS (PARTITION BY engine, query_id ORDER BY score DESC, doc_id DESC
                      ROWS UNBOUNDED PRECEDING)),
sums AS (
  SELECT engine, query_id,
    sum(if(rank <= 10 AND grade > 0, grade / log2(rank + 1), 0)) AS dcg,
    sum(if(grade >= 1, found / rank, 0)) AS precisions,
    max(if(grade >= 1, 1 / rank, 0)) AS rr,
    count_if(grade >= 1 AND rank <= 10) AS top_10,
    count_if(grade >= 1 AND rank <= 100) AS top_100
  FROM ranked GROUP BY engine, query_id),
ideal AS (
  SELECT query_id, count_if(grade >= 1) AS relevant,
    sum(if(rank <= 10, grade / log2(rank + 1), 0)) AS best
  FROM (SELECT *, row_number() OVER (PARTITION BY query_id ORDER BY grade DESC) AS rank
        FROM judgments)
  GROUP BY query_id)
SELECT engine, query_id, stack(5,
  'nDCG@10', coalesce(try_divide(dcg, best), 0),
  'AP', coalesce(try_divide(precisions, relevant), 0),
  'RR', rr, 'P@10', top_10 / 10, 'R@100', coalesce(try_divide(top_100, relevant), 0)
) AS (measure, value)
FROM sums JOIN ideal USING (query_id)
"""


def synthetic(seed, engines, queries, depth, judged):
    """Return judgments and each engine's results. Engines rank half of a query's candidates."""
    rng = np.random.default_rng(seed)
    width = 2 * depth
    first = rng.integers(10**7, 9 * 10**7, (queries, 1))
    numbers = first + np.cumsum(rng.integers(1, 2000, (queries, width)), axis=1)
    grades = rng.choice(4, (queries, judged), p=[0.5, 0.25, 0.15, 0.1])

    def table(chosen, **others):
        query_ids = pa.array([f"q{number}" for number in range(queries)])
        doc_ids = pc.binary_join_element_wise("doc", pa.array(chosen.ravel()).cast("string"), "")
        rows = np.repeat(np.arange(queries), chosen.shape[1])
        return pa.table({"query_id": query_ids.take(rows), "doc_id": doc_ids, **others})

    runs = {}
    for engine in range(engines):
        merit = rng.random((queries, width), dtype=np.float32)
        merit[:, :judged] += grades * rng.uniform(0.05, 0.2)
        chosen = np.take_along_axis(numbers, np.argsort(-merit, axis=1)[:, :depth], axis=1)
        # No two scores tie, even as 32-bit floats, as the peers break ties in different ways.
        scores = np.round(np.cumsum(rng.uniform(0.01, 0.1, chosen.shape), axis=1)[:, ::-1], 4)
        ranks = np.tile(np.arange(1, depth + 1), queries)
        runs[f"engine{engine:02}"] = table(chosen, rank=ranks, score=scores.ravel())
    return table(numbers[:, :judged], grade=grades.ravel()), runs


def write_trec(folder, judgments, runs):
    """Write TREC files, and return their paths, judgments first."""
    tables = {"qrels": judgments.add_column(1, "0", pa.repeat("0", len(judgments)))}
    for engine, run in runs.items():
        run = run.add_column(1, "Q0", pa.repeat("Q0", len(run)))
        tables[engine] = run.append_column("tag", pa.repeat(engine, len(run)))
    style = csv.WriteOptions(include_header=False, delimiter=" ", quoting_style="none")
    for name, rows in tables.items():
        csv.write_csv(rows, folder / name, style)
    return [folder / name for name in tables]


def best_of(work, times):
    """Time a short call warm, by its best of several."""
    timing = time_call(work)
    return Timing(min(repeat(work, number=1, repeat=times)), timing.peak_megabytes, timing.result)


def eval_command(paths):
    timing = time_command(
        [SEARCHJURY, "eval", *paths, "--format=json", *(f"-m{m}" for m in MEASURES)]
    )
    return timing, [list(values.values()) for values in json.loads(timing.result).values()]


def files(seed, scale, folder):
    paths = write_trec(folder, *synthetic(seed, 4, round(50_000 * scale), 100, 20))
    ours, values = eval_command(paths)
    peer = time_command([sys.executable, "-c", PYTREC_EVAL, *paths])
    np.testing.assert_allclose(values, [json.loads(line) for line in peer.result.splitlines()])
    show(f"eval, {20 * scale:g}M results in 4 files", ours, "pytrec_eval", peer)


def one_run(seed, scale, folder):
    paths = write_trec(folder, *synthetic(seed, 1, 50, 1000, 1000))
    command = [Path(SEARCHJURY).with_name("ir_measures"), *paths, *MEASURES, "--places=8"]
    rounds = [(*eval_command(paths), time_command(command)) for _ in range(7)]
    ours, peer = (min((r[side] for r in rounds), key=lambda t: t.seconds) for side in (0, 2))
    np.testing.assert_allclose(
        rounds[0][1][0], np.array(peer.result.split()[1::2], float), atol=1e-7
    )
    show("eval, one run of 50 queries", ours, "ir_measures", peer)


def frames(judgments, runs, timer):
    import pytrec_eval
    import ranx

    judgments, runs = judgments.to_pandas(), {name: run.to_pandas() for name, run in runs.items()}

    def as_dict(rows, column):
        nested = {}
        for query, doc, value in zip(
            *(rows[c].tolist() for c in ("query_id", "doc_id", column)), strict=True
        ):
            nested.setdefault(query, {})[doc] = value
        return nested

    def with_pytrec_eval():
        evaluator = pytrec_eval.RelevanceEvaluator(as_dict(judgments, "grade"), TREC_NAMES)
        scored = (evaluator.evaluate(as_dict(run, "score")).values() for run in runs.values())
        return [
            sum(v[name] for v in values) / len(values) for values in scored for name in TREC_NAMES
        ]

    def with_ranx():
        qrels = ranx.Qrels.from_df(judgments, "query_id", "doc_id", "grade")
        loaded = (ranx.Run.from_df(run, "query_id", "doc_id", "score") for run in runs.values())
        return [v for run in loaded for v in ranx.evaluate(qrels, run, RANX_NAMES).values()]

    work = f"evaluate, DataFrames of {sum(map(len, runs.values())):,} results"
    ours = timer(lambda: searchjury.evaluate(judgments, runs, MEASURES).value)
    for name, call in {"pytrec_eval": with_pytrec_eval, "ranx": with_ranx}.items():
        peer = timer(call)
        np.testing.assert_allclose(ours.result, peer.result)
        show(work, ours, name, peer)


def small_frames(seed, scale, folder):
    frames(*synthetic(seed, 1, 50, 100, 20), lambda work: best_of(work, 50))


def large_frames(seed, scale, folder):
    frames(*synthetic(seed, 4, round(50_000 * scale), 100, 20), time_call)


def compare(seed, scale, folder):
    """Both sides start from runs loaded into their own structures, and try 1,000 permutations."""
    import ranx

    paths = write_trec(folder, *synthetic(seed, 37, 43, 1000, 215))
    judgments, runs = searchjury.read_judgments(paths[0]), searchjury.read_runs(paths[1:])
    qrels = ranx.Qrels.from_file(str(paths[0]), "trec")
    loaded = [ranx.Run.from_file(str(path), "trec") for path in paths[1:]]
    ranx.compare(qrels, loaded[:2], RANX_NAMES, stat_test="fisher")
    peer = time_call(lambda: ranx.compare(qrels, loaded, RANX_NAMES, stat_test="fisher"))
    ours = best_of(
        lambda: searchjury.compare(judgments, runs, MEASURES, test="randomisation", trials=1000), 3
    )
    for row in ours.result.to_pylist():
        a, b, name = row["engine_a"], row["engine_b"], MEASURES[row["measure"]][1]
        gap = peer.result.results[a][name] - peer.result.results[b][name]
        np.testing.assert_allclose(row["difference"], gap, atol=1e-9)
        if row["measure"] != "P@10":  # Its many equal sums leave ranx's p-values to rounding.
            theirs = peer.result.comparisons[frozenset((a, b))][name]["p_value"]
            np.testing.assert_allclose(row["p_value"], theirs, atol=0.12)
    show("compare, 37 engines, randomisation test", ours, "ranx", peer)


def spark(seed, scale, folder):
    """Both sides read Parquet, each in the layout that suits it, and write per-query values."""
    from searchjury.evaluation.scoring import Scorer
    from searchjury.inputs import as_judgments, as_lists
    from searchjury.measures import resolve
    from searchjury.stored import Stored
    from searchjury_jobs.settings import Settings
    from searchjury_jobs.spark.session import parallelism, spark_session

    judgments, runs = synthetic(seed, 4, round(50_000 * scale), 100, 20)
    lists = as_lists(runs)
    doc_ids, offsets = flatten(lists["doc_ids"])
    results = lists.select(["engine", "query_id"]).take(owners(offsets))
    results = results.append_column("doc_id", doc_ids).append_column(
        "score", flatten(lists["scores"])[0]
    )
    tables = {"judgments": as_judgments(judgments), "lists": lists, "results": results}
    for name, rows in tables.items():
        pq.write_table(rows, folder / name, row_group_size=len(rows) // 16 + 1)
    scorer = Scorer(resolve(MEASURES))
    with spark_session(Settings(), 30 * len(results), folder / "spark.log") as session:
        stored = {name: session.read.parquet(str(folder / name)) for name in tables}
        for name, rows in stored.items():
            rows.createOrReplaceTempView(name)

        def timed(rows, name):
            def write():
                rows().write.parquet(str(folder / name), mode="overwrite")

            write()
            timing = time_call(write)
            order = [(key, "ascending") for key in ("engine", "query_id", "measure")]
            return timing, pq.read_table(folder / name).sort_by(order)["value"]

        def score():
            # As in the job, a reference of this size goes to the executors whole.
            references = {"judgments": pq.read_table(folder / "judgments")}
            sizes = {str(folder / "lists"): (folder / "lists").stat().st_size}
            columns = ["engine", "query_id", "doc_ids"]
            files = Stored(session, LocalFileSystem(), sizes, columns, parallelism(session))
            return scorer.query_values(scorer.score(stored["lists"].limit(0), references, files))

        ours, values = timed(score, "ours")
        peer, expected = timed(lambda: session.sql(SPARK_SQL), "sql")
    np.testing.assert_allclose(values, expected, atol=1e-9)
    show(f"per-query scoring on Spark, {20 * scale:g}M results, warm", ours, "Spark SQL", peer)


if __name__ == "__main__":
    chosen = options(__doc__)
    for case in (files, one_run, small_frames, large_frames, compare, spark):
        if case.__name__ in (chosen.only or [case.__name__]):
            with tempfile.TemporaryDirectory() as folder:
                case(chosen.seed, chosen.scale, Path(folder))

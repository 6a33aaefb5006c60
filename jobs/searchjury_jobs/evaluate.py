"""The evaluate job: how good each engine is, against each reference and in the log."""

from dataclasses import dataclass, field
from functools import partial

import pandas as pd
import pyarrow as pa

from searchjury.evaluation import reliability
from searchjury.evaluation.grid import WHOLE
from searchjury.evaluation.pair_sums import CONSENSUS, pair_sums
from searchjury.evaluation.scoring import JUDGMENTS as JUDGED
from searchjury.evaluation.scoring import Scorer, unanswered
from searchjury.evaluation.segments import additive
from searchjury.evaluation.traffic import check_split, clustered_tests, log_figures
from searchjury.evaluation.traffic_sums import FEEDBACK, log_query_values, query_counts, user_sums
from searchjury.evaluation.verdicts import decide, engine_figures, paired_tests
from searchjury.frames import is_spark
from searchjury.relational import Frame, among, collect, join, total, union, where
from searchjury_jobs.night import Job, Night, Skip
from searchjury_jobs.reader import Reader
from searchjury_jobs.tables.aggregate import CONSENSUS_GRADES
from searchjury_jobs.tables.base import Table
from searchjury_jobs.tables.evaluate import (
    ENGINE_COMPARISONS,
    ENGINE_METRICS,
    ENGINE_TRAFFIC,
    MEASURE_RELIABILITY,
    QUERY_METRICS,
)
from searchjury_jobs.tables.feedback import (
    FEEDBACK_GRADES,
    QUERY_TRAFFIC,
    RESULT_LISTS,
    TRAFFIC_COUNTS,
    USER_TRAFFIC,
)
from searchjury_jobs.tables.ingest import JUDGMENTS, QUERIES, RUNS
from searchjury_jobs.tables.models import MODEL_VALIDATION

REFERENCES = {JUDGED: JUDGMENTS, FEEDBACK: FEEDBACK_GRADES, CONSENSUS: CONSENSUS_GRADES}
VALID_TAU = 0.7
COVERED_SHARE = 0.5
SENT_ROWS, SENT_BYTES = 2_000_000, 24 << 20

_RUN_COLUMNS = ["engine", "query_id", "doc_ids"]
_COUNTS = [column.name for column in TRAFFIC_COUNTS]
_INPUT = (RUNS, RESULT_LISTS, QUERY_TRAFFIC, USER_TRAFFIC, QUERIES, *REFERENCES.values())


@dataclass
class Results:
    """The small tables, which the lists and the log both add to."""

    figures: list[pd.DataFrame] = field(default_factory=list)
    tests: list[pd.DataFrame] = field(default_factory=list)
    findings: list[reliability.Finding] = field(default_factory=list)


def run(night: Night) -> None:
    """Score the lists and the log, then test the engines against each other."""
    read = Reader.of(night, _INPUT)
    results = Results()
    labels, validated = _consensus_check(night.read_small(MODEL_VALIDATION))
    if night.rows(QUERY_TRAFFIC):
        _score_log(night, read, results)
    if night.rows(RUNS) or night.rows(RESULT_LISTS):
        _score_lists(night, read, results, labels, validated)
    figures = [rows for rows in results.figures if len(rows)]
    if not figures:
        if night.rows(QUERY_TRAFFIC):  # Robots alone searched: there are counts, and no figures.
            return
        raise Skip("no searches, and no runs with judgments or a consensus")
    metrics = pd.concat([rows.dropna(axis=1, how="all") for rows in figures], ignore_index=True)
    metrics = metrics.reindex(columns=ENGINE_METRICS.schema.names)
    headline = night.settings.evaluate.list_measures()[0].name
    metrics["headline"] = is_headline(metrics, headline, night.settings.primary, validated)
    _put(night, ENGINE_METRICS, metrics)
    for tests in results.tests:
        _put(night, ENGINE_COMPARISONS, decide(tests))
    _put(night, MEASURE_RELIABILITY, pd.DataFrame(results.findings, columns=reliability.FINDING))


def is_headline(metrics: pd.DataFrame, measure: str, primary: str, validated: bool) -> pd.Series:
    """Mark the rows of this measure on the primary reference; where no list was scored, CTR's."""
    own = metrics[(metrics.measure == measure) & (metrics.segment == WHOLE)]
    judged = own[own.reference == JUDGED]
    covered = len(judged) == own.engine.nunique() and judged.judged_share.mean() >= COVERED_SHARE
    trusted = {JUDGED: covered, FEEDBACK: True, CONSENSUS: validated}
    wanted = [primary, *filter(trusted.get, trusted), JUDGED]
    chosen = next((name for name in wanted if name in set(own.reference)), None)
    if chosen is None:
        return metrics.measure == "CTR"
    return (metrics.reference == chosen) & (metrics.measure == measure)


def _consensus_check(validation: pa.Table) -> tuple[str | None, bool]:
    """Return the labels that the consensus was checked against, and whether they bear it out."""
    rows = where(validation, method=CONSENSUS, measure="kendall_tau").to_pylist()
    return (rows[0]["reference"], rows[0]["value"] >= VALID_TAU) if rows else (None, False)


def _score_log(night: Night, read: Reader, results: Results) -> None:
    """Add the measures of the log."""
    queries = read(QUERY_TRAFFIC, "engine", "query_id", "segment", *_COUNTS)
    night.put(QUERY_METRICS, log_query_values(queries))
    traffic = collect(
        total(read(QUERY_TRAFFIC, "engine", "segment", *_COUNTS), ["engine", "segment"])
    )
    night.put(ENGINE_TRAFFIC, additive(traffic))
    sums = user_sums(read(USER_TRAFFIC)).to_pandas()
    distinct = query_counts(queries).to_pandas().set_index(["segment", "engine"]).queries
    results.figures.append(log_figures(sums).join(distinct, on=["segment", "engine"]))
    split = check_split(sums, night.settings.evaluate.traffic_split)
    results.tests.append(clustered_tests(sums, split))
    if len(split) > 1:
        found = split.drop(columns="planned").melt("engine").dropna().to_numpy()
        results.findings += [(FEEDBACK, "traffic_split", "users", e, s, v) for e, s, v in found]


def _score_lists(
    night: Night,
    read: Reader,
    results: Results,
    labels: str | None,
    validated: bool,
) -> None:
    references = {
        name: _grades(read, table) for name, table in REFERENCES.items() if night.rows(table)
    }
    if not references:
        return
    measures = night.settings.evaluate.list_measures()
    runs = [compared_runs(read)] if night.rows(RUNS) else []
    scorer, lists = Scorer(measures), union([*runs, read(RESULT_LISTS)])
    scored = read.keep(_scored(read, scorer, lists, references))
    night.put(QUERY_METRICS, scorer.query_values(scored))
    sums = pair_sums(scored, scorer, labels).to_pandas()
    results.figures.append(engine_figures(sums, measures))
    results.tests.append(paired_tests(sums, measures, validated))
    results.findings += reliability.measure_studies(sums, measures)
    engines = sums.engine_a[sums.reference == JUDGED].nunique()
    if engines > 1:
        seed = night.settings.seed
        results.findings += reliability.pool_studies(
            lists, read(JUDGMENTS), measures, engines, seed
        )


def _scored(read: Reader, scorer: Scorer, lists: Frame, references: dict[str, Frame]) -> Frame:
    """Score the lists. Where nothing has to be joined to large runs, the tasks read their files."""
    night = read.night
    in_memory = _has_few_keys(night) and not any(map(is_spark, references.values()))
    if read.small or not (in_memory and night.rows(RUNS)):
        return scorer.score(lists, references)
    segments = night.read_small(QUERIES, ["query_id", "segment"])
    runs = night.stored(RUNS, _RUN_COLUMNS, partial(_with_segments, segments))
    lacking = _with_segments(read(QUERIES, "query_id", "segment"), _left_out(read))
    return scorer.score(union([lacking, read(RESULT_LISTS)]), references, runs)


def _grades(read: Reader, table: Table) -> Frame:
    """Return a reference; in memory if it is small enough to be sent to every executor."""
    night, columns = read.night, ("query_id", "doc_id", "grade")
    small = night.is_small(night.rows(table), SENT_ROWS) and night.size(table) <= SENT_BYTES
    return night.read_small(table, columns) if small else read(table, *columns)


def compared_runs(read: Reader) -> Frame:
    """Return the runs' lists and segments, with an empty list where a run left a query out."""
    runs = read(RUNS, *_RUN_COLUMNS)
    return _with_segments(read(QUERIES, "query_id", "segment"), union([runs, _left_out(read)]))


def _with_segments(segments: Frame, runs: Frame) -> Frame:
    return join(runs, segments, ["query_id"], "left_outer")


def _left_out(read: Reader) -> Frame:
    """Return engine and query_id of each list that a run lacks.

    An engine of the log is scored on the queries that it was asked, and so is a run that has
    only people's names, which is there to be grouped.
    """
    night = read.night
    keys = Reader(night, read.small or _has_few_keys(night))
    logged = night.read_small(ENGINE_TRAFFIC, ["engine"])["engine"].to_pylist()
    asked = keys(RUNS, "engine", "query_id")
    people = where(keys(QUERIES, "query_id", "kind"), kind="person")
    others = join(asked, people, ["query_id"], "left_anti").select(["engine"])
    offline = set(collect(total(others, ["engine"]))["engine"].to_pylist()) - set(logged)
    lacking = among(asked, "engine", sorted(offline))
    if offline:
        judgments = keys(JUDGMENTS, "query_id") if night.rows(JUDGMENTS) else None
        lacking = unanswered(lacking, judgments)
    return night.spark.createDataFrame(lacking) if keys.small and not read.small else lacking


def _has_few_keys(night: Night) -> bool:
    return night.is_small(sum(map(night.rows, (RUNS, QUERIES, JUDGMENTS))), SENT_ROWS)


def _put(night: Night, table: Table, rows: pd.DataFrame) -> None:
    if len(rows):
        rows = rows.reindex(columns=table.schema.names)
        night.put(table, pa.Table.from_pandas(rows, table.schema, preserve_index=False))


JOB = Job(
    "evaluate",
    reads=(*_INPUT, MODEL_VALIDATION),
    writes=(QUERY_METRICS, ENGINE_METRICS, ENGINE_TRAFFIC, ENGINE_COMPARISONS, MEASURE_RELIABILITY),
    run=run,
)

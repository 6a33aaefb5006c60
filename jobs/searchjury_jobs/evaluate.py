"""The evaluate job: how good each engine is, against each reference and in the log."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial

import pandas as pd
import pyarrow as pa

from searchjury.evaluation import reliability
from searchjury.evaluation.grid import WHOLE
from searchjury.evaluation.pair_sums import CONSENSUS, LIST_SUMS, pair_sums
from searchjury.evaluation.scoring import JUDGMENTS as JUDGED
from searchjury.evaluation.scoring import Scorer
from searchjury.evaluation.segments import PAIR_KEYS, additive
from searchjury.evaluation.traffic import check_split, clustered_tests, log_figures
from searchjury.evaluation.traffic_sums import (
    FEEDBACK,
    QUERY_COUNTS,
    USER_SUMS,
    engine_totals,
    log_query_values,
    query_counts,
    user_sums,
)
from searchjury.evaluation.verdicts import decide, engine_figures, paired_tests
from searchjury.flow import Part, Route, Sent
from searchjury.relational import among, gather, scatter, total, union, where
from searchjury.usual import most_shown
from searchjury_jobs.night import Job, Night, Skip
from searchjury_jobs.shared_steps import LIST_TABLES, flow_for, has_lists, reading, route
from searchjury_jobs.store.shelf import Shelf
from searchjury_jobs.survey import RUN_SOURCES, Survey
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
from searchjury_jobs.tables.ingest import JUDGMENTS, QUERIES
from searchjury_jobs.tables.models import MODEL_VALIDATION

REFERENCES = {JUDGED: JUDGMENTS, FEEDBACK: FEEDBACK_GRADES, CONSENSUS: CONSENSUS_GRADES}
VALID_TAU = 0.7
COVERED_SHARE = 0.5

_INPUT = (*LIST_TABLES, QUERY_TRAFFIC, USER_TRAFFIC, QUERIES)
_COUNTS = ["engine", "segment", *(column.name for column in TRAFFIC_COUNTS)]
_QUERIES, _USERS = route(QUERY_TRAFFIC, "query_id", *_COUNTS), route(USER_TRAFFIC, key="user_key")
_TOTALS = route(USER_TRAFFIC, *_COUNTS, key=None)
_ASKED, _USER_SUMS = Route("asked", QUERY_COUNTS), Route("sums", USER_SUMS)

_SHOWN = route(RESULT_LISTS)
_GRADES = {name: route(table, "query_id", "doc_id", "grade") for name, table in REFERENCES.items()}
_LIST_SUMS = Route("sums", LIST_SUMS)
_SAMPLED_LISTS = route(RESULT_LISTS, "engine", "query_id", "doc_ids", "searches", key=None)
_SAMPLED_GRADES = Route("sampled grades", JUDGMENTS.schema)


@dataclass
class Results:
    """The small tables, which the lists and the log both add to."""

    figures: list[pd.DataFrame] = field(default_factory=list)
    tests: list[pd.DataFrame] = field(default_factory=list)
    findings: list[reliability.Finding] = field(default_factory=list)


def run(night: Night) -> None:
    """Score the lists and the log, then test the engines against each other."""
    results = Results()
    labels, validated = _consensus_check(night.read_small(MODEL_VALIDATION))
    if night.rows(QUERY_TRAFFIC):
        _score_log(night, results)
    if has_lists(night) and any(map(night.rows, REFERENCES.values())):
        _score_lists(night, results, labels, validated)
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


def _score_log(night: Night, results: Results) -> None:
    """Add the measures of the log."""
    shelf = night.shelf

    def by_query(part: Part) -> Sent:
        yield shelf.put(QUERY_METRICS, log_query_values(part[_QUERIES]))
        yield _TOTALS, engine_totals(part[_QUERIES])
        yield _ASKED, query_counts(part[_QUERIES])

    found = night.run(reading(night, {QUERY_TRAFFIC: _QUERIES}).then(by_query))
    night.put(ENGINE_TRAFFIC, additive(engine_totals(found[_TOTALS])))
    keys, sums = ["segment", "engine"], _user_sums(night)
    distinct = total(found[_ASKED], keys).to_pandas().set_index(keys).queries
    results.figures.append(log_figures(sums).join(distinct, on=keys))
    split = check_split(sums, night.settings.evaluate.traffic_split)
    results.tests.append(clustered_tests(sums, split))
    if len(split) > 1:
        cells = split.drop(columns="planned").melt("engine").dropna().to_numpy()
        results.findings += [(FEEDBACK, "traffic_split", "users", e, s, v) for e, s, v in cells]


def _user_sums(night: Night) -> pd.DataFrame:
    """Return the sums over users. Each one's pull on a value depends on the totals of all."""
    flow, counts = flow_for(night, [USER_TRAFFIC]), night.pieces(USER_TRAFFIC, _COUNTS)
    totals = night.run(flow.read(counts, lambda rows: _TOTALS(engine_totals(rows))))[_TOTALS]
    users = reading(night, {USER_TRAFFIC: _USERS})
    sums = night.run(users.then(lambda part: _USER_SUMS(user_sums(part[_USERS], totals))))
    return total(sums[_USER_SUMS], PAIR_KEYS).to_pandas()


def _score_lists(night: Night, results: Results, labels: str | None, validated: bool) -> None:
    """Add the measures of the lists against each reference, and the studies of those measures."""
    measures, seed = night.settings.evaluate.list_measures(), night.settings.seed
    survey = Survey.of(night, lambda queries: reliability.drawn(where(queries, judged=True), seed))
    engines = survey.judged_engines
    sampled = survey.chosen[: reliability.sample_size(engines) if engines > 1 else 0]

    flow = flow_for(night, [*LIST_TABLES, QUERIES, *REFERENCES.values()])
    flow = reading(night, RUN_SOURCES, flow)
    flow = flow.read(night.pieces(RESULT_LISTS), partial(survey.crowd.send, _SHOWN))
    references = {}
    for name, table in REFERENCES.items():
        grades = night.pieces(table, _GRADES[name].schema.names)
        flow, references[name] = survey.crowd.read_grades(flow, grades, _GRADES[name])
    steps = _Scoring(
        Scorer(measures), survey, references, sampled["query_id"].to_pylist(), labels, night.shelf
    )
    found = night.run(flow.then(steps.score).then(steps.add_up))

    sums = total(found[_LIST_SUMS], PAIR_KEYS).to_pandas()
    results.figures.append(engine_figures(sums, measures))
    results.tests.append(paired_tests(sums, measures, validated))
    results.findings += reliability.measure_studies(sums, measures)
    if len(sampled):
        sample = found[_SAMPLED_LISTS], found[_SAMPLED_GRADES]
        results.findings += reliability.pool_studies(*sample, measures, engines, seed)


@dataclass(frozen=True)
class _Scoring:
    """The steps from lists and grades to each query's values and the sums over queries."""

    scorer: Scorer
    survey: Survey
    references: Mapping[str, Callable[[Part], pa.Table]]
    sampled: list[str]
    labels: str | None
    shelf: Shelf

    @property
    def scores(self) -> Route:
        schema = self.scorer.score(_SHOWN.schema.empty_table(), {}).schema
        return Route("scores", schema, "query_id")

    def score(self, part: Part) -> Sent:
        judgments = part[_GRADES[JUDGED]]
        lists = union([self.survey.compared_runs(part, judgments), part[_SHOWN]])
        references = {name: grades_of(part) for name, grades_of in self.references.items()}
        references = {name: grades for name, grades in references.items() if len(grades)}
        yield self.scores, self.scorer.score(lists, references)
        yield _SAMPLED_LISTS, most_shown(among(lists, "query_id", self.sampled))
        yield _SAMPLED_GRADES, among(judgments, "query_id", self.sampled)

    def add_up(self, part: Part) -> Sent:
        # A crowded query has a row from each part.
        rows = scatter(part[self.scores], ["query_id"]).drop_columns("group")
        scored = gather(rows, ["query_id"])
        yield self.shelf.put(QUERY_METRICS, self.scorer.query_values(scored))
        yield _LIST_SUMS, pair_sums(scored, self.scorer, self.labels)


def _put(night: Night, table: Table, rows: pd.DataFrame) -> None:
    if len(rows):
        rows = rows.reindex(columns=table.schema.names)
        night.put(table, pa.Table.from_pandas(rows, table.schema, preserve_index=False))


JOB = Job(
    "evaluate",
    reads=(*_INPUT, *REFERENCES.values(), MODEL_VALIDATION),
    writes=(QUERY_METRICS, ENGINE_METRICS, ENGINE_TRAFFIC, ENGINE_COMPARISONS, MEASURE_RELIABILITY),
    run=run,
)

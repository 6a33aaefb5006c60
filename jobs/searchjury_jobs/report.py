"""The report job: what moved and what to judge next, and then the page."""

from datetime import date

import pyarrow as pa
import pyarrow.compute as pc

from searchjury.changes.cells import COUNTS, PLACE
from searchjury.changes.find import PAST, Headline, find_changes
from searchjury.crowd import Crowd
from searchjury.evaluation.grid import WHOLE
from searchjury.evaluation.traffic_sums import FEEDBACK
from searchjury.evaluation.unjudged import top_depth
from searchjury.flow import Part, Piece, Route, Sent, fitted
from searchjury.judging import judging_queue
from searchjury.measures import Measure
from searchjury.relational import among, constant, top, where
from searchjury.sources import through
from searchjury.usual import USUAL, cut, most_shown
from searchjury_jobs.evaluate import REFERENCES
from searchjury_jobs.night import Job, Night
from searchjury_jobs.shared_steps import LIST_TABLES, ROW_BYTES, flow_for, has_lists, reading, route
from searchjury_jobs.store.privacy import FORGOTTEN
from searchjury_jobs.survey import RUN_SOURCES, Survey
from searchjury_jobs.tables.base import Table
from searchjury_jobs.tables.evaluate import ENGINE_METRICS, ENGINE_TRAFFIC
from searchjury_jobs.tables.feedback import QUERY_TRAFFIC, RESULT_LISTS
from searchjury_jobs.tables.ingest import JUDGMENTS, QUERIES, RUNS
from searchjury_jobs.tables.report import JUDGING_QUEUE, METRIC_CHANGES, RUN_LISTS
from searchjury_jobs.views.page import write_report

# Where a measure has no cutoff, lists are compared down to this rank.
DEEPEST = 100
# The queue is chosen in process, from the busiest queries that have about this many results.
QUEUE_RESULTS = 100_000
PAST_NIGHTS = 28

_HISTORY = (RESULT_LISTS, RUN_LISTS, QUERY_TRAFFIC)
_JUDGED = route(JUDGMENTS, "query_id")
_QUEUED_LISTS, _USUAL = Route("lists", USUAL, "query_id"), Route("usual", USUAL)
_QUEUED_GRADES = route(JUDGMENTS, key=None)


def run(night: Night) -> None:
    """Compare each engine with its recent nights, and queue pairs for judging."""
    # A page that is written again, under other settings, must not go below this floor.
    night.count({"min_users": night.settings.min_users})
    earlier = night.earlier_nights(night.settings.report.recent_nights)
    measure = night.settings.evaluate.list_measures()[0]
    survey = Survey.of(night, lambda queries: _busiest(queries, 1, top_depth(measure)))
    if night.rows(RUNS):
        _put_run_lists(night, survey, measure.reach or DEEPEST)
    if earlier and night.rows(ENGINE_METRICS):
        night.put(METRIC_CHANGES, _changes(night, earlier, measure, survey.crowd))
    if has_lists(night) and night.settings.report.queue_size:
        night.put(JUDGING_QUEUE, _queue(night, survey, top_depth(measure)))


def _put_run_lists(night: Night, survey: Survey, depth: int) -> None:
    shelf, runs = night.shelf, RUN_SOURCES[RUNS]

    def put(part: Part) -> Sent:
        lists = survey.compared_runs(part, part[_JUDGED])
        yield shelf.put(RUN_LISTS, constant(lists, "depth", depth))

    others = {QUERIES: RUN_SOURCES[QUERIES], JUDGMENTS: _JUDGED}
    flow = reading(night, others, flow_for(night, [RUNS, *others]))
    flow = flow.read(night.pieces(RUNS, runs.schema.names), lambda rows: runs(cut(rows, depth)))
    night.run(flow.then(put))


def _changes(night: Night, earlier: list[date], measure: Measure, crowd: Crowd) -> pa.Table:
    past = night.warehouse.read(
        METRIC_CHANGES, night.earlier_nights(PAST_NIGHTS), PAST, {"segment": WHOLE}
    )
    before = [file for table in _HISTORY for file in night.warehouse.files(table, earlier)]
    more_bytes = sum(file.size + ROW_BYTES * file.rows for file in before)
    changes = find_changes(
        night.date,
        _headline(night, earlier, measure, crowd),
        _dated(night, QUERY_TRAFFIC, earlier, COUNTS),
        past.drop_null().to_pandas(),
        night.settings.report.min_change,
        flow_for(night, [*_HISTORY, *REFERENCES.values()], more_bytes),
    )
    rows = changes.reindex(columns=METRIC_CHANGES.schema.names).astype(object)
    return pa.Table.from_pandas(rows, METRIC_CHANGES.schema, preserve_index=False)


def _headline(night: Night, earlier: list[date], measure: Measure, crowd: Crowd) -> Headline | None:
    chosen = where(night.read_small(ENGINE_METRICS), headline=True, measure=measure.name)
    if not len(chosen):
        return None
    reference, depth = chosen["reference"][0].as_py(), measure.reach or DEEPEST
    # Feedback grades only what was shown within its window.
    days = [day for day in earlier if reference != FEEDBACK or day in night.window]
    shown = _dated(night, RESULT_LISTS, days, ["doc_ids", "searches"])
    runs = _dated(night, RUN_LISTS, days, ["doc_ids", "depth"])
    lists = through(lambda rows: cut(rows, depth), shown)
    # A list that was cut shorter, for another measure, would seem worse than it was.
    lists += through(lambda rows: constant(where(rows, depth=depth), "searches", None), runs)
    grades = night.pieces(REFERENCES[reference], ["query_id", "doc_id", "grade"])
    return Headline(measure, reference, grades, lists, earlier[-1], crowd)


def _dated(night: Night, table: Table, earlier: list[date], columns: list[str]) -> list[Piece]:
    """Return tonight's rows and those of earlier nights."""
    names = [*PLACE.names, *columns]
    return night.pieces(table, names, earlier) + night.pieces(table, names)


def _busiest(queries: pa.Table, engines: int, depth: int) -> pa.Table:
    """Return the queries to queue pairs of: as many that have judgments as that have none."""
    count = max(QUEUE_RESULTS // (2 * engines * depth), 50)
    return top(queries, ["judged"], "searches", "query_id", count)


def _queue(night: Night, survey: Survey, depth: int) -> pa.Table:
    chosen = _busiest(survey.chosen, survey.engines, depth)["query_id"].to_pylist()

    def wanted(lists: pa.Table) -> Sent:
        tops = cut(among(lists, "query_id", chosen), depth)
        return survey.crowd.send(_QUEUED_LISTS, fitted(tops, USUAL))

    found = night.run(
        flow_for(night, [RESULT_LISTS, RUN_LISTS, JUDGMENTS])
        .read(night.pieces(RESULT_LISTS) + night.pieces(RUN_LISTS), wanted)
        .read(night.pieces(JUDGMENTS), lambda rows: _QUEUED_GRADES(among(rows, "query_id", chosen)))
        .then(lambda part: _USUAL(most_shown(part[_QUEUED_LISTS])))
    )
    size = night.settings.report.queue_size
    queue = judging_queue(most_shown(found[_USUAL]), found[_QUEUED_GRADES], depth, size)
    return queue.filter(pc.invert(pc.starts_with(queue["doc_id"], FORGOTTEN)))


JOB = Job(
    "report",
    reads=(
        *LIST_TABLES,
        QUERY_TRAFFIC,
        QUERIES,
        *REFERENCES.values(),
        ENGINE_METRICS,
        ENGINE_TRAFFIC,
    ),
    writes=(METRIC_CHANGES, JUDGING_QUEUE, RUN_LISTS),
    run=run,
    after=write_report,
)

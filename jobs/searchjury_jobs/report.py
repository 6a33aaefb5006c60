"""The report job: what moved and what to judge next, and then the page."""

from datetime import date

import pyarrow as pa
import pyarrow.compute as pc

from searchjury.changes.cells import COUNTS
from searchjury.changes.find import PAST, Headline, find_changes
from searchjury.evaluation.grid import WHOLE
from searchjury.evaluation.traffic_sums import FEEDBACK
from searchjury.evaluation.unjudged import top_depth
from searchjury.judging import judging_queue
from searchjury.measures import Measure
from searchjury.relational import among, collect, constant, join, top, total, union, where
from searchjury.usual import cut, most_shown
from searchjury_jobs.evaluate import REFERENCES, compared_runs
from searchjury_jobs.night import Job, Night
from searchjury_jobs.reader import Reader
from searchjury_jobs.shared_steps import has_lists
from searchjury_jobs.store.privacy import FORGOTTEN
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

_PLACE = ["engine", "query_id", "segment"]
_HISTORY = (RESULT_LISTS, RUN_LISTS, QUERY_TRAFFIC)
_INPUT = (RUNS, RESULT_LISTS, QUERY_TRAFFIC, QUERIES, *REFERENCES.values())


def run(night: Night) -> None:
    """Compare each engine with its recent nights, and queue pairs for judging."""
    # A page that is written again, under other settings, must not go below this floor.
    night.count({"min_users": night.settings.min_users})
    earlier = night.earlier_nights(night.settings.report.recent_nights)
    read = Reader.of(night, _INPUT, _HISTORY, earlier)
    measure = night.settings.evaluate.list_measures()[0]
    depth = measure.reach or DEEPEST
    if night.rows(RUNS):
        night.put(RUN_LISTS, constant(cut(compared_runs(read), depth), "depth", depth))
    if earlier and night.rows(ENGINE_METRICS):
        night.put(METRIC_CHANGES, _changes(read, earlier, measure, depth))
    if has_lists(night) and night.settings.report.queue_size:
        night.put(JUDGING_QUEUE, _queue(read, top_depth(measure)))


def _changes(read: Reader, earlier: list[date], measure: Measure, depth: int) -> pa.Table:
    night = read.night
    past = night.warehouse.read(
        METRIC_CHANGES, night.earlier_nights(PAST_NIGHTS), PAST, {"segment": WHOLE}
    )
    changes = find_changes(
        night.date,
        _headline(read, earlier, measure, depth),
        read.dated(QUERY_TRAFFIC, earlier, *_PLACE, *COUNTS),
        past.drop_null().to_pandas(),
        night.settings.report.min_change,
        read.keep,
    )
    rows = changes.reindex(columns=METRIC_CHANGES.schema.names).astype(object)
    return pa.Table.from_pandas(rows, METRIC_CHANGES.schema, preserve_index=False)


def _headline(read: Reader, earlier: list[date], measure: Measure, depth: int) -> Headline | None:
    night = read.night
    chosen = where(night.read_small(ENGINE_METRICS), headline=True, measure=measure.name)
    if not len(chosen):
        return None
    reference = chosen["reference"][0].as_py()
    # Feedback grades only what was shown within its window.
    days = [day for day in earlier if reference != FEEDBACK or day in night.window]
    runs = read.dated(RUN_LISTS, days)
    # A list that was cut shorter, for another measure, would seem worse than it was.
    runs = where(runs, depth=depth).select(["date", *_PLACE, "doc_ids"])
    lists = cut(union([read.dated(RESULT_LISTS, days), runs]), depth)
    grades = read(REFERENCES[reference], "query_id", "doc_id", "grade")
    return Headline(measure, reference, grades, lists, earlier[-1])


def _queue(read: Reader, depth: int) -> pa.Table:
    """Queue pairs of the busiest queries: as many that have judgments as that have none."""
    lists = union([read(RESULT_LISTS), read(RUN_LISTS, *_PLACE, "doc_ids")])
    engines = len(collect(total(lists.select(["engine"]), ["engine"])))
    judgments = read(JUDGMENTS)
    judged = constant(total(judgments.select(["query_id"]), ["query_id"]), "judged", True)
    queries = total(lists.select(["query_id", "searches"]), ["query_id"])
    queries = join(queries, judged, ["query_id"], "left_outer")
    count = max(QUEUE_RESULTS // (2 * engines * depth), 50)
    chosen = collect(top(queries, ["judged"], "searches", "query_id", count))[
        "query_id"
    ].to_pylist()
    usual = collect(most_shown(cut(among(lists, "query_id", chosen), depth)))
    grades = collect(among(judgments, "query_id", chosen))
    queue = judging_queue(usual, grades, depth, read.night.settings.report.queue_size)
    return queue.filter(pc.invert(pc.starts_with(queue["doc_id"], FORGOTTEN)))


JOB = Job(
    "report",
    reads=(*_INPUT, ENGINE_METRICS, ENGINE_TRAFFIC),
    writes=(METRIC_CHANGES, JUDGING_QUEUE, RUN_LISTS),
    run=run,
    after=write_report,
)

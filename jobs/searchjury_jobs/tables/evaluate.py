"""How good each engine is, and how sure that is."""

from searchjury_jobs.tables.base import COUNT, ENGINE, FLAG, NUMBER, QUERY_ID, TEXT, Table, column
from searchjury_jobs.tables.feedback import TRAFFIC_COUNTS

_REFERENCE = column(
    "reference", TEXT, "What it was scored against: judgments, feedback or consensus."
)
_MEASURE = column("measure", TEXT, "The measure, such as nDCG@10 or Abandonment.")
_SEGMENT = column("segment", TEXT, "The part of the traffic or of the queries; `all` is the whole.")
_INTERVAL = (
    column(
        "ci_low", NUMBER, "The low end of its 95% interval. Null where there is too little data."
    ),
    column("ci_high", NUMBER, "The high end."),
)

QUERY_METRICS = Table(
    "query_metrics",
    "One measure of one engine on one query.",
    (
        ENGINE,
        QUERY_ID,
        _REFERENCE,
        _MEASURE,
        column("value", NUMBER, "The mean over the engine's lists, weighted by their searches."),
        column("searches", COUNT, "The searches behind the value. Null for a run."),
    ),
)

ENGINE_METRICS = Table(
    "engine_metrics",
    "One measure of one engine in one segment.",
    (
        ENGINE,
        _REFERENCE,
        _MEASURE,
        _SEGMENT,
        column("value", NUMBER, "The mean over queries; for a measure of the log, over searches."),
        *_INTERVAL,
        column(
            "traffic_weighted_value", NUMBER, "The mean with each query weighted by its searches."
        ),
        column("queries", COUNT, "How many queries it rests on."),
        column(
            "judged_share",
            NUMBER,
            "The share of the top results that have a grade. Null for a measure of the log.",
        ),
        column("lower_is_better", FLAG, "Whether a smaller value is the better one."),
        column("headline", FLAG, "Whether this is the first measure on the primary reference."),
    ),
)

ENGINE_TRAFFIC = Table(
    "engine_traffic",
    "The counts of one engine in one segment. Each search is in one row, so the rows add up. "
    "Searches with no segment are under `(none)`, or under `all` if no search has one.",
    (ENGINE, _SEGMENT, *TRAFFIC_COUNTS),
)

ENGINE_COMPARISONS = Table(
    "engine_comparisons",
    "Two engines on one measure: paired by query, or for a measure of the log, clustered by user.",
    (
        _REFERENCE,
        _MEASURE,
        _SEGMENT,
        column("engine_a", TEXT, "The engine whose name sorts first."),
        column("engine_b", TEXT, "The other engine."),
        column("difference", NUMBER, "The value of engine_a less that of engine_b."),
        *_INTERVAL,
        column("p_value", NUMBER, "The two-sided p-value of a t-test."),
        column(
            "p_adjusted",
            NUMBER,
            "After Holm's correction within the reference, measure and segment.",
        ),
        column("wins", COUNT, "Shared queries on which engine_a is better."),
        column("losses", COUNT, "Shared queries on which it is worse."),
        column("ties", COUNT, "Shared queries on which they are equal."),
        column("queries", COUNT, "Queries that both were scored on."),
        column("verdict", TEXT, "`<engine> is better`, `no clear difference` or `undecided`."),
        column("winner", TEXT, "The better engine. Null where the verdict names none."),
        column("note", TEXT, "Why the verdict is undecided."),
    ),
)

MEASURE_RELIABILITY = Table(
    "measure_reliability",
    "One finding of a study of how far a measure can be trusted on this data.",
    (
        _REFERENCE,
        column(
            "study",
            TEXT,
            "error_rate, sensitivity, agreement, pool_engines, pool_depth, leave_one_out or "
            "traffic_split.",
        ),
        _MEASURE,
        column("setting", TEXT, "The margin, the other measure, the pool's size, or the engine."),
        column("statistic", TEXT, "What the value is."),
        column("value", NUMBER, "The finding."),
    ),
)

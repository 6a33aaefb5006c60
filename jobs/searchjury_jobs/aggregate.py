"""The aggregate job: rank every query's pooled results, and grade them for the consensus."""

from collections.abc import Callable
from functools import partial

import pyarrow as pa

from searchjury.errors import UsageError
from searchjury.pools import Pools
from searchjury.rankers.consensus import graded_results
from searchjury.rankers.evidence import over_pools
from searchjury.rankers.fitted import Fitted, rankings
from searchjury_jobs.night import Job, Night
from searchjury_jobs.ranking_plan import Plan
from searchjury_jobs.tables.aggregate import CONSENSUS_GRADES, RANKINGS
from searchjury_jobs.tables.base import Table
from searchjury_jobs.tables.ingest import FEATURES
from searchjury_jobs.tables.models import MODELS
from searchjury_jobs.voting import VOTES


def run(night: Night) -> None:
    """Put each method's rankings and, with `rules`, the consensus."""
    plan = Plan(night)
    methods = _fitted(night, plan)

    def put(table: Table, kernel: Callable[[Pools], pa.Table], sources: list[Table]) -> None:
        on_pools = partial(over_pools, kernel, table.schema)
        night.put_per_key(table, on_pools, plan.evidence(sources), "query_id")

    rank = partial(rankings, methods, night.settings.aggregate.depth)
    put(RANKINGS, rank, plan.pooled)

    votes = [table for table in plan.pooled if table in VOTES]
    for fitted in methods:
        if fitted.folds and votes:
            grade = partial(graded_results, fitted.jury, fitted.folds)
            put(CONSENSUS_GRADES, grade, votes)


def _fitted(night: Night, plan: Plan) -> list[Fitted]:
    stored = {row["method"]: row["model"] for row in night.read_small(MODELS).to_pylist()}
    for method in plan.learned:
        if method not in stored:
            raise UsageError(f"{method} has no model for {night.date}; run the learn job too")
    return [
        Fitted.from_json(stored[method]) if method in plan.learned else Fitted(method, plan.jury)
        for method in plan.methods
    ]


JOB = Job("aggregate", (*VOTES, FEATURES, MODELS), (RANKINGS, CONSENSUS_GRADES), run)

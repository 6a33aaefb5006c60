"""The aggregate job: rank every query's pooled results, and grade them for the consensus."""

from collections.abc import Callable
from functools import partial

import pyarrow as pa

from searchjury.errors import UsageError
from searchjury.pools import Pools
from searchjury.rankers.consensus import graded_results
from searchjury.rankers.evidence import over_pools
from searchjury.rankers.fitted import Fitted, rankings
from searchjury.relational import Frame, collect, per_key
from searchjury_jobs.night import Job, Night
from searchjury_jobs.ranking_plan import Plan
from searchjury_jobs.tables.aggregate import CONSENSUS_GRADES, RANKINGS
from searchjury_jobs.tables.base import Table
from searchjury_jobs.tables.ingest import FEATURES
from searchjury_jobs.tables.models import MODELS
from searchjury_jobs.voting import VOTES
from searchjury_jobs.warehouse import DataFile, Warehouse

_FILES = pa.schema(
    {"path": pa.string(), "size": pa.int64(), "rows": pa.int64(), "day": pa.date32()}
)


def run(night: Night) -> None:
    """Put each method's rankings and, with `rules`, the consensus."""
    plan = Plan(night)
    methods = _fitted(night, plan)
    rank = partial(rankings, methods, night.settings.aggregate.depth)
    _put(night, RANKINGS, rank, plan.evidence(plan.pooled))

    votes = [table for table in plan.pooled if table in VOTES]
    for fitted in methods:
        if fitted.folds and votes:
            grade = partial(graded_results, fitted.jury, fitted.folds)
            _put(night, CONSENSUS_GRADES, grade, plan.evidence(votes))


def _put(night: Night, table: Table, kernel: Callable[[Pools], pa.Table], evidence: Frame) -> None:
    """Put what the kernel gives for every query.

    Each task writes its own rows, which takes a fraction of the time of handing them to the JVM.
    """
    root, run_id, day = night.warehouse.root, night.run_id, night.date

    def write(rows: pa.Table) -> pa.Table:
        files = Warehouse(root).stage(table, over_pools(kernel, table.schema, rows), run_id, day)
        return pa.Table.from_pylist([vars(file) for file in files], _FILES)

    files = collect(per_key(write, evidence, "query_id", _FILES)).to_pylist()
    night.staged[table, night.job.name] += [DataFile(**file) for file in files]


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

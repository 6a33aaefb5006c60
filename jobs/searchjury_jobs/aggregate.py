"""The aggregate job: rank every query's pooled results, and grade them for the consensus."""

from functools import partial

from searchjury.errors import UsageError
from searchjury.rankers.consensus import graded_results
from searchjury.rankers.evidence import per_query
from searchjury.rankers.fitted import Fitted, rankings
from searchjury_jobs.night import Job, Night
from searchjury_jobs.ranking_plan import Plan
from searchjury_jobs.tables.aggregate import CONSENSUS_GRADES, RANKINGS
from searchjury_jobs.tables.ingest import FEATURES
from searchjury_jobs.tables.models import MODELS
from searchjury_jobs.voting import VOTES


def run(night: Night) -> None:
    """Put each method's rankings and, with `rules`, the consensus."""
    plan = Plan(night)
    methods = _fitted(night, plan)
    rank = partial(rankings, methods, night.settings.aggregate.depth)
    night.put(RANKINGS, per_query(rank, plan.evidence(plan.pooled), RANKINGS.schema))

    votes = [table for table in plan.pooled if table in VOTES]
    for fitted in methods:
        if fitted.folds and votes:
            grade = partial(graded_results, fitted.jury, fitted.folds)
            graded = per_query(grade, plan.evidence(votes), CONSENSUS_GRADES.schema)
            night.put(CONSENSUS_GRADES, graded)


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

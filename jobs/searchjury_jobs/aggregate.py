"""The aggregate job: rank every query's pooled results, and grade them for the consensus."""

from functools import partial

from searchjury.errors import UsageError
from searchjury.rankers import canonical
from searchjury.rankers.consensus import graded_results
from searchjury.rankers.evidence import per_query
from searchjury.rankers.jury import rankings
from searchjury_jobs import voting
from searchjury_jobs.night import Job, Night, Skip
from searchjury_jobs.tables.aggregate import CONSENSUS_GRADES, RANKINGS
from searchjury_jobs.tables.ingest import FEATURES
from searchjury_jobs.tables.models import MODELS


def run(night: Night) -> None:
    """Put each method's rankings and, with `rules`, the consensus."""
    methods = voting.methods_of(night)
    pooled = voting.pooled_tables(night, methods)
    if not pooled:
        raise Skip("no result lists or features")
    if not methods:
        raise Skip("aggregate.methods is empty")

    stored = _models(night, methods)
    serving = {method: (each.jury, each.serving) for method, each in stored.items()}
    kernel = partial(rankings, serving, night.settings.aggregate.depth)
    night.put(RANKINGS, per_query(kernel, voting.tonight(night, pooled), RANKINGS.schema))

    voters = [table for table in pooled if table in voting.VOTES]
    for method, each in stored.items():
        if canonical(method) == "rules" and voters:
            grade = partial(graded_results, each.jury, each.folds)
            graded = per_query(grade, voting.tonight(night, voters), CONSENSUS_GRADES.schema)
            night.put(CONSENSUS_GRADES, graded)


def _models(night: Night, methods: list[str]) -> dict[str, voting.Stored]:
    jury, rows = voting.jury_of(night), night.read_small(MODELS)
    texts = dict(zip(rows["method"].to_pylist(), rows["model"].to_pylist(), strict=True))
    stored = {}
    for method in methods:
        if not jury.ranker(method).learns:
            stored[method] = voting.Stored(jury, {}, True, [])
        elif method in texts:
            stored[method] = voting.Stored.from_json(texts[method])
        else:
            raise UsageError(f"{method} has no model for {night.date}; run the learn job too")
    return stored


JOB = Job("aggregate", (*voting.VOTES, FEATURES, MODELS), (RANKINGS, CONSENSUS_GRADES), run)

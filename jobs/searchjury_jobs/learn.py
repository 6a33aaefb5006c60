"""The learn job: fit each method on a sample of the labels, and check it on held-out queries."""

import pyarrow as pa

from searchjury.rankers import canonical
from searchjury.rankers.sample import Sample
from searchjury.rankers.validation import Score, Validation
from searchjury_jobs import voting
from searchjury_jobs.night import Job, Night, Skip
from searchjury_jobs.tables.ingest import FEATURES
from searchjury_jobs.tables.learn import RULES
from searchjury_jobs.tables.models import MODEL_VALIDATION, MODELS


def run(night: Night) -> None:
    """Put the models, their rules and their held-out scores."""
    jury, methods = voting.jury_of(night), voting.methods_of(night)
    learned = [method for method in methods if jury.ranker(method).learns]
    pooled = voting.pooled_tables(night, learned)
    if not pooled:
        raise Skip("no result lists or features")
    if not learned:
        raise Skip("none of aggregate.methods learns")

    validation = Validation(jury, _sample(night, learned))
    models, rules = [], []
    scores: list[Score] = []
    for method in methods:
        outcome = validation.outcome(method)
        scores += outcome.scores
        folds = outcome.folds if canonical(method) == "rules" else []
        if folds:
            scores += validation.agreement(folds)
        if method in learned:
            stored = voting.Stored(jury, outcome.model, outcome.served, folds)
            models.append({"method": method, "model": stored.to_json()})
        if outcome.model:
            listed = jury.ranker(method).rules(outcome.model)
            rules += [{"method": method, **rule._asdict()} for rule in listed]
    scores += validation.baselines(methods)

    night.count({"sampled_queries": len(validation.pools.query_ids)})
    checks = [score._asdict() for score in scores]
    for table, rows in (MODELS, models), (RULES, rules), (MODEL_VALIDATION, checks):
        night.put(table, pa.Table.from_pylist(rows, table.schema))


def _sample(night: Night, learned: list[str]) -> Sample:
    jury, pooled = voting.jury_of(night), voting.pooled_tables(night, learned)
    if FEATURES not in pooled and not any(map(night.rows, voting.LABELS)):
        return Sample.of(pa.table({}))
    unlabelled = any(jury.ranker(method).reads_unlabelled for method in learned)
    evidence = voting.tonight(night, [*pooled, *voting.LABELS])
    return Sample.draw(evidence, jury.seed, night.settings.learn.queries, unlabelled)


JOB = Job(
    "learn", (*voting.VOTES, FEATURES, *voting.LABELS), (MODELS, RULES, MODEL_VALIDATION), run
)

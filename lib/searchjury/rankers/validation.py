"""How each method does on queries that it never saw, and which are good enough to serve."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from searchjury.arrays import Floats
from searchjury.correlation import kendall_tau
from searchjury.measures import JudgedLists, score
from searchjury.rankers import canonical
from searchjury.rankers.base import Model, Unlearnable
from searchjury.rankers.consensus import consensus_grades
from searchjury.rankers.jury import FEWEST_QUERIES, FOLDS, Jury, by_model
from searchjury.rankers.reference import DECIDING, Reference
from searchjury.rankers.sample import Sample

GUARDED = ("rules", "semi_supervised")
"""The learned methods that are served only where they hold their own against RRF."""

_ENOUGH_QUERIES = 10
_FALLBACK = "Not served: {}. Tonight's ranking is RRF's."


class Score(NamedTuple):
    """One held-out figure, or a note on why there is none."""

    method: str
    reference: str | None = None
    measure: str | None = None
    value: float | None = None
    queries: int = 0
    note: str | None = None


@dataclass(frozen=True)
class Outcome:
    """What came of one method."""

    model: Model | None
    """Of the whole sample."""
    served: bool
    folds: list[Model | None]
    scores: list[Score]


class Validation:
    """Holds out each fold of a sample in turn."""

    def __init__(self, jury: Jury, sample: Sample) -> None:
        self.jury, self.pools = jury, sample.pools
        found = [Reference.of(name, self.pools, rows) for name, rows in sample.references.items()]
        # The first one decides what is served: judgments, unless they are very few.
        found.sort(key=lambda each: -min(each.labelled.sum(), _ENOUGH_QUERIES))
        self.references = [each for each in found if each.labelled.any()]
        self._rrf = self._measured(jury.score("rrf", {}, self.pools))

    def outcome(self, method: str) -> Outcome:
        """Fit and validate a method."""
        try:
            if not self.references and self.jury.ranker(method).learns:
                raise Unlearnable("no pooled query has judgments or feedback")
            model = self.jury.fit(method, self.pools)
        except Unlearnable as reason:
            note = Score(method, note=_FALLBACK.format(reason))
            return Outcome(None, False, [None] * FOLDS, [note])
        if not self.jury.ranker(method).learns:
            values = self._measured(self.jury.score(method, model, self.pools))
            return Outcome(model, True, [], list(_scores(method, values)))
        folds = self.jury.fit_folds(method, self.pools)
        apply = partial(self.jury.score, method)
        values = self._measured(by_model(apply, folds, self.jury.folds(self.pools), self.pools))
        fault = self._fault(method, values) if canonical(method) in GUARDED else None
        note_text = _FALLBACK.format(fault) if fault else None
        scores = list(_scores(method, values, note_text)) or [Score(method, note=note_text)]
        return Outcome(model, not fault, folds, scores)

    def baselines(self, methods: Sequence[str]) -> Iterator[Score]:
        """Yield the scores of RRF, the best engine and the methods' supervised twins."""
        twins = [twin for method in methods if (twin := self.jury.ranker(method).twin)]
        for method in dict.fromkeys(["rrf", *twins]):
            if method not in methods:
                scores = self.outcome(method).scores
                yield from (each for each in scores if each.value is not None)
        engines = self.pools.heard(self.pools.engines)
        for reference in self.references if engines.voters else ():
            values = reference.of_lists(engines.votes)
            best = np.bincount(engines.votes.voters, np.nan_to_num(values[DECIDING])).argmax()
            own = {name: each[engines.votes.voters == best] for name, each in values.items()}
            note = f"{engines.voters[best]}, chosen with hindsight, on the queries it answered."
            yield from _scores("best_engine", {reference.name: own}, note)

    def agreement(self, folds: list[Model | None]) -> Iterator[Score]:
        """Yield Kendall's tau between the engines' orders by the consensus and by the labels."""
        grades = np.nan_to_num(consensus_grades(self.jury, folds, self.pools))
        for reference in self.references:
            engines = self.pools.heard(self.pools.engines)
            votes = engines.votes.where(reference.labelled[engines.votes.queries])
            queries = len(np.unique(votes.queries))
            _, engine, lists = np.unique(votes.voters, return_inverse=True, return_counts=True)
            if len(lists) < 2 or queries < _ENOUGH_QUERIES:
                continue
            ideal = JudgedLists.perfect(grades, self.pools.offsets).take(votes.queries)
            predicted = score(DECIDING, grades[votes.documents], votes.offsets, ideal)
            true = reference.of_lists(votes)[DECIDING]
            means = (np.bincount(engine, each) / lists for each in (predicted, true))
            tau = float(kendall_tau(*(each.round(12) for each in means))[0])
            note = f"Between the orders of {len(lists)} engines by {DECIDING}."
            yield Score("consensus", reference.name, "kendall_tau", tau, queries, note)

    def _measured(self, scores: Floats) -> dict[str, dict[str, Floats]]:
        return {reference.name: reference.of_scores(scores) for reference in self.references}

    def _fault(self, method: str, values: dict[str, dict[str, Floats]]) -> str | None:
        """Return why a model should give way to RRF, if it should."""
        name = self.references[0].name
        gains = values[name][DECIDING] - self._rrf[name][DECIDING]
        gains = gains[~np.isnan(gains)]
        if len(gains) < FEWEST_QUERIES:
            # Queries that only have features have no RRF to give way to.
            by_features = self.jury.ranker(method).reads_features and self.pools.featured.any()
            return None if by_features else "too few queries are labelled to check it"
        lost = gains.mean() < -1e-12
        return f"it lost to RRF by {-gains.mean():.4f} {DECIDING} against {name}" if lost else None


def _scores(
    method: str, values: dict[str, dict[str, Floats]], note: str | None = None
) -> Iterator[Score]:
    for reference, of_reference in values.items():
        for measure, each in of_reference.items():
            if len(known := each[~np.isnan(each)]):
                yield Score(method, reference, measure, float(known.mean()), len(known), note)

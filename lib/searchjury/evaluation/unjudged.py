"""What the results that nobody judged might be worth."""

import numpy as np

from searchjury.arrays import Floats
from searchjury.correlation import ratio
from searchjury.measures import JudgedLists, Measure

_PAGE, _DEEPEST = 10, 100


def top_depth(measure: Measure) -> int:
    """Return how many ranks are the top results for this measure."""
    return min(measure.cutoff or _PAGE, _DEEPEST)


def with_plausible_grades(lists: JudgedLists, depth: int) -> JudgedLists:
    """Return the lists with a grade for every unjudged result down to this depth.

    The grades are spread evenly over those of the list's own top results, among which each
    unjudged one stands for the query's best grade. So a list that is nearly all judged is taken
    to go on as it does, and one that is not judged at all to be as good as it could be.
    """
    top = lists.top(depth)
    gaps = top.lengths - top.count()
    if not gaps.any():
        return lists
    shown = np.arange(top.lengths.max()) < top.lengths[:, None]
    grades = np.where(shown, lists.top_grade()[:, None], -np.inf)
    grades[top.owner, top.rank - 1] = top.grade
    shown[top.owner, top.rank - 1] = False
    owner, column = np.nonzero(shown)
    gap = np.arange(len(owner)) - (np.cumsum(gaps) - gaps)[owner]
    drawn = (2 * gap + 1) * top.lengths[owner] // (2 * gaps[owner])
    grade = np.sort(grades, axis=1)[owner, -1 - drawn]
    at = np.searchsorted(lists.owner << 32 | lists.rank, owner << 32 | column + 1)
    owner, rank = np.insert(lists.owner, at, owner), np.insert(lists.rank, at, column + 1)
    grade = np.insert(lists.grade, at, grade)
    return JudgedLists(lists.lengths, owner, rank, grade, lists.query, lists.ideal)


def doubt(winner_judged: Floats, loser_judged: Floats) -> Floats:
    """Return how unevenly the gaps in the judgments fall, from the two judged shares.

    It is 1 less their odds ratio: 0 where the loser is judged as fully as the winner, so that the
    gaps cost both alike, and 1 where only the loser has any.
    """
    for_winner, for_loser = winner_judged * (1 - loser_judged), loser_judged * (1 - winner_judged)
    return np.clip(ratio(for_winner - for_loser, for_winner), 0, 1)

"""Measures of ranked lists. Importing a module of formulas registers them."""

from numpy.typing import ArrayLike

from searchjury.arrays import Floats, Ints
from searchjury.measures import binary, graded, incomplete, order  # noqa: F401
from searchjury.measures.judged import JudgedLists
from searchjury.measures.registry import Measure, measure, parse

__all__ = ["JudgedLists", "Measure", "measure", "parse", "score"]


def score(name: str, grades: ArrayLike, offsets: Ints, pool: JudgedLists | None = None) -> Floats:
    """Return one measure of each list, from flat grades in rank order, NaN where unjudged.

    `pool`, from `JudgedLists.perfect`, has each list's judgments; by default, its own grades.
    """
    return parse(name)(JudgedLists.of(grades, offsets, pool))

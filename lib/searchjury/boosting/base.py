"""What the boosters share: one check of their parameters."""

from dataclasses import dataclass
from numbers import Integral, Real

from searchjury.errors import UsageError
from searchjury.rankers.matrix import MatrixRanker

NO_USEFUL_FEATURE = "no feature tells the better results from the worse"

_RANGES = {
    "rounds": (Integral, 1, 10_000),
    "neighbours": (Integral, 1, 100),
    "smoothing": (Real, 0, 1000),
    "confident": (Real, 0, 1),
    "seed": (Integral, 0, 2**31 - 1),
}


@dataclass(frozen=True)
class Booster(MatrixRanker):
    """A ranker that scores each row by its own features alone."""

    def __post_init__(self) -> None:
        for name, (kind, least, most) in _RANGES.items():
            value = getattr(self, name, least)
            if not (isinstance(value, kind) and least <= float(value) <= most):
                number = "a whole number" if kind is Integral else "a number"
                raise UsageError(f"{name} must be {number} from {least} to {most}, not {value!r}")

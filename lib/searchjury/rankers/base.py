"""What a ranker is."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

from searchjury.arrays import Floats
from searchjury.errors import InputError
from searchjury.pools import Pools

Model = dict[str, Any]
"""What a ranker has learned. It holds only what JSON does, and no query or document id."""


class Unlearnable(InputError):
    """The labels do not say that any document is better than another of its query."""

    def __init__(self, message: str = "no query has two results with different grades") -> None:
        super().__init__(message)


class Rule(NamedTuple):
    """A rule as people read it."""

    rule: str
    confidence: float
    """The share of the labelled pairs it applies to on which it is right."""
    support: int
    """How many such pairs there were."""


@dataclass(frozen=True)
class Ranker(ABC):
    """A method of ranking. Subclasses are frozen dataclasses whose fields are its parameters."""

    learns: ClassVar[bool] = False
    """Whether it needs labels."""
    reads_features: ClassVar[bool] = False
    reads_unlabelled: ClassVar[bool] = False
    """Whether queries without any label help it to learn."""
    twin: ClassVar[str | None] = None
    """The supervised method that it is validated beside."""

    def fit(self, sample: Pools) -> Model:
        """Return the model of a sample, or raise `Unlearnable`."""
        return {}

    @abstractmethod
    def score(self, model: Model, pools: Pools) -> Floats:
        """Return a finite score per document. It depends on no other query and on no grade."""

    def rules(self, model: Model) -> list[Rule]:
        """Return the model as rules, where it consists of some."""
        return []

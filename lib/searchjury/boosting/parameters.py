"""The ranges of the parameters that several boosters have."""

from typing import Annotated

from annotated_types import Interval

Rounds = Annotated[int, Interval(ge=1, le=10_000)]
Neighbours = Annotated[int, Interval(ge=1, le=100)]
Seed = Annotated[int, Interval(ge=0, lt=2**31)]

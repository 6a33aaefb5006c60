"""What can be wrong with runs, said in the same words in every interface."""

import warnings

import pyarrow.compute as pc

from searchjury.arrays import Column
from searchjury.errors import InputError


def no_shared_query(engine: str, asked: Column, judged: Column) -> InputError:
    """Return the error for a run and judgments that name their queries differently."""

    def some(ids: Column) -> str:
        return ", ".join(f'"{id_}"' for id_ in pc.unique(ids).sort()[:3].to_pylist()) or "none"

    return InputError(
        f'the run "{engine}" shares no query with the judgments: it has ids such as '
        f"{some(asked)}, and they have {some(judged)}"
    )


def same_engine_twice() -> InputError:
    """Return the error for two lists of one engine and query."""
    return InputError("two runs have the same engine name; give each its own")


def warn_of_repeats(engine: str, count: int) -> None:
    """Warn if a run lists a document twice for a query."""
    if count:
        warnings.warn(
            f'the run "{engine}" has {count} duplicate result(s); '
            "a document listed twice counts once, at its best place",
            stacklevel=4,
        )

"""What can be wrong with runs, said in the same words in every interface."""

import warnings

import pyarrow as pa
import pyarrow.compute as pc

from searchjury.arrays import Column
from searchjury.errors import InputError
from searchjury.relational import total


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


def warn_of_repeats(lists: pa.Table) -> None:
    """Warn of each run that lists a document twice for a query."""
    if lists["repeats"].to_numpy().any():
        for run in total(lists.select(["engine", "repeats"]), ["engine"]).to_pylist():
            if run["repeats"]:
                warnings.warn(
                    f'the run "{run["engine"]}" has {run["repeats"]} duplicate result(s); '
                    "a document listed twice counts once, at its best place",
                    stacklevel=4,
                )

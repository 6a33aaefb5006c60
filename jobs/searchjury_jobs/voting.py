"""What learn, aggregate and explain share: the voters' tables, and models as they are stored."""

import json
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING

import pyarrow as pa

from searchjury import relational
from searchjury.rankers.base import Model
from searchjury.rankers.evidence import EVIDENCE, shown_lists
from searchjury.rankers.jury import Jury
from searchjury.relational import Frame
from searchjury_jobs.tables.base import Table
from searchjury_jobs.tables.feedback import FEEDBACK_GRADES, RESULT_LISTS
from searchjury_jobs.tables.ingest import FEATURES, JUDGMENTS, RUNS
from searchjury_jobs.tables.signals import SIGNALS

if TYPE_CHECKING:
    from searchjury_jobs.night import Night

VOTES = (RESULT_LISTS, RUNS, SIGNALS)
LABELS = {JUDGMENTS: "judgments", FEEDBACK_GRADES: "feedback"}

# Below this, starting Spark's tasks takes longer than the work does.
IN_PROCESS_BYTES = 4 << 20


@dataclass(frozen=True)
class Stored:
    """A row of `models`, with all that it takes to apply it."""

    jury: Jury
    model: Model | None
    served: bool
    folds: list[Model | None]
    """For `rules`, the models behind the consensus."""

    @property
    def serving(self) -> Model | None:
        """The model that ranks, or None where RRF does."""
        return self.model if self.served else None

    def to_json(self) -> str:
        """Return the text of the `model` column."""
        return json.dumps(vars(self) | {"jury": asdict(self.jury)}, allow_nan=False)

    @classmethod
    def from_json(cls, text: str) -> "Stored":
        """Read the text of the `model` column."""
        given = json.loads(text)
        return cls(**given | {"jury": Jury(**given["jury"])})


def jury_of(night: "Night") -> Jury:
    """Return the jury that the settings ask for."""
    settings = night.settings
    return Jury(settings.aggregate.parameters, settings.aggregate.voters, settings.seed)


def methods_of(night: "Night") -> list[str]:
    """Return tonight's methods."""
    if night.settings.aggregate.methods is not None:
        return night.settings.aggregate.methods
    by_votes = ["rules", "rough_set", "rrf"] if any(map(night.rows, VOTES)) else []
    return by_votes + (["semi_supervised"] if night.rows(FEATURES) else [])


def pooled_tables(night: "Night", methods: Sequence[str]) -> list[Table]:
    """Return the tables with rows that these methods rank from."""
    jury = jury_of(night)
    rankers = [jury.ranker(method) for method in methods]
    wanted = {
        RESULT_LISTS: True,
        RUNS: True,
        SIGNALS: jury.voters == "signals" or any(ranker.learns for ranker in rankers),
        FEATURES: any(ranker.reads_features for ranker in rankers),
    }
    return [table for table in wanted if wanted[table] and night.rows(table)]


def tonight(night: "Night", tables: Sequence[Table]) -> Frame:
    """Return the evidence in tonight's tables: as Arrow where they are small, else in Spark."""
    tables = [table for table in tables if night.rows(table)]
    small = sum(map(night.size, tables)) <= IN_PROCESS_BYTES
    return evidence(night.read_small if small else night.read, tables)


def evidence(read: Callable[[Table], Frame | pa.Table], tables: Sequence[Table]) -> Frame:
    """Return these tables as one frame of evidence."""

    def rows(table: Table) -> Frame:
        own = read(table).select([name for name in table.schema.names if name in EVIDENCE.names])
        if table in LABELS:
            return relational.constant(own, "reference", LABELS[table])
        return shown_lists(own) if table is RESULT_LISTS else own

    return relational.union([rows(table) for table in tables])

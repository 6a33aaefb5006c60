"""The tables that hold votes and labels, read as the rankers' evidence. Needs no Spark."""

from collections.abc import Callable, Sequence

from searchjury import relational
from searchjury.rankers.evidence import EVIDENCE, shown_lists
from searchjury.relational import Frame
from searchjury_jobs.tables.base import Table
from searchjury_jobs.tables.feedback import FEEDBACK_GRADES, RESULT_LISTS
from searchjury_jobs.tables.ingest import JUDGMENTS, RUNS
from searchjury_jobs.tables.signals import SIGNALS

VOTES = (RESULT_LISTS, RUNS, SIGNALS)
LABELS = {JUDGMENTS: "judgments", FEEDBACK_GRADES: "feedback"}


def evidence(read: Callable[[Table], Frame], tables: Sequence[Table]) -> Frame:
    """Return these tables as one frame of evidence."""

    def rows(table: Table) -> Frame:
        own = read(table).select([name for name in table.schema.names if name in EVIDENCE.names])
        if table in LABELS:
            return relational.constant(own, "reference", LABELS[table])
        return shown_lists(own) if table is RESULT_LISTS else own

    return relational.union([rows(table) for table in tables])

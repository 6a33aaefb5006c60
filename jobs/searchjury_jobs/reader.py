"""A night's tables, for steps that run on Arrow and on Spark alike."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

from searchjury.relational import Frame, constant, union
from searchjury_jobs.night import Night
from searchjury_jobs.tables.base import Table

# Up to this much stored input the steps run in process: Spark's fixed costs would outweigh them.
IN_PROCESS_BYTES = 32 << 20
IN_PROCESS_ROWS = 500_000


@dataclass(frozen=True)
class Reader:
    """Gives Arrow tables where a job's whole input is small, and else Spark frames."""

    night: Night
    small: bool

    @classmethod
    def of(
        cls,
        night: Night,
        tables: Sequence[Table],
        history: Sequence[Table] = (),
        earlier: Sequence[date] = (),
    ) -> "Reader":
        """Choose by the size of these tables tonight, and of `history` on earlier nights."""
        files = [file for table in history for file in night.warehouse.files(table, earlier)]
        size = sum(map(night.size, tables)) + sum(file.size for file in files)
        rows = sum(map(night.rows, tables)) + sum(file.rows for file in files)
        small = night.is_small(size, IN_PROCESS_BYTES) and night.is_small(rows, IN_PROCESS_ROWS)
        return cls(night, small)

    def __call__(self, table: Table, *columns: str) -> Frame:
        """Return tonight's rows, with these columns or with all."""
        names = list(columns or table.schema.names)
        if self.small:
            return self.night.read_small(table, names)
        return self.night.read(table).select(names)

    def dated(self, table: Table, earlier: Sequence[date], *columns: str) -> Frame:
        """Return tonight's rows and those of earlier nights, with `date`."""
        names = ["date", *(columns or table.schema.names)]
        if self.small:
            before = self.night.warehouse.read(table, earlier, names)
        else:
            before = self.night.history(table, earlier).select(names)
        return union([before, constant(self(table, *columns), "date", self.night.date)])

    def keep(self, rows: Frame) -> Frame:
        """Compute a frame once, for several uses."""
        return rows if self.small else self.night.keep(rows)

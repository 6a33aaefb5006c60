"""Which bytes of the input are new, by the ledger of what was read before."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from datetime import date

import pyarrow as pa

from searchjury.errors import InputError
from searchjury.formats.fields import LOGS
from searchjury_jobs.ingest.files import InputFile, read_options
from searchjury_jobs.settings import Settings
from searchjury_jobs.settings.load import digest
from searchjury_jobs.store.location import Location
from searchjury_jobs.store.warehouse import Warehouse
from searchjury_jobs.tables.ingest import LEDGER

_SEAL_BYTES = 64 << 10
# A shorter file is read whole again when it grows.
RESUMABLE_BYTES = 1 << 20
PIECE_BYTES = 64 << 20


@dataclass
class Entry:
    """A row of the ledger table."""

    source_file: str
    stamp: str
    night: date
    records: int = 0
    rejected: int = 0
    set_aside: bool = False
    ended_bytes: int = 0
    ended_lines: int = 0
    seal: str | None = None


@dataclass
class Ledger:
    """The entries of the last published run, against tonight's input and settings."""

    input: Location
    settings: Settings
    entries: dict[str, Entry] = field(default_factory=dict)
    run_id: str = ""
    """The run that wrote it."""

    @classmethod
    def read(cls, warehouse: Warehouse, root: Location, settings: Settings) -> "Ledger":
        """Return the warehouse's ledger."""
        rows = warehouse.read(LEDGER, columns=LEDGER.schema.names).to_pylist()
        entries = {row["source_file"]: Entry(**row) for row in rows}
        run_ids = warehouse.read(LEDGER, columns=["run_id"])["run_id"][:1].to_pylist()
        return cls(root, settings, entries, *run_ids)

    def stamp(self, file: InputFile) -> str:
        """Return what changes whenever reading the file could give something else."""
        how = asdict(read_options(self.settings))
        how["fields"] = how["fields"].get(file.folder)
        return digest(file.size, file.modified, how)

    def is_current(self, file: InputFile) -> bool:
        """Tell whether the file was read as it is now."""
        entry = self.entries.get(file.name)
        if entry is None or entry.stamp != self.stamp(file):
            return False
        return not entry.set_aside or file.is_among(self.settings.input.set_aside)

    def resumed(self, file: InputFile) -> Entry | None:
        """Return the entry of a log that has only grown since, so that its start is skipped."""
        entry = self.entries.get(file.name)
        if entry and entry.seal and file.folder in LOGS and file.size > entry.ended_bytes:
            return entry if entry.seal == self.seal(file, entry.ended_bytes) else None
        return None

    def seal(self, file: InputFile, end: int) -> str:
        """Return a hash of the file's first bytes, and of those before `end`."""
        with self.input.filesystem.open_input_file((self.input / file.name).path) as stream:
            size = min(_SEAL_BYTES, end)
            ends = stream.read_at(size, 0) + stream.read_at(size, end - size)
        return digest(hashlib.sha256(ends).hexdigest(), asdict(read_options(self.settings)))

    def can_split(self, file: InputFile) -> bool:
        """Tell whether the file is large, and of a kind that can be read from the middle."""
        with suppress(InputError, OSError):
            reader = file.reader(self.input, read_options(self.settings))
            return file.size >= RESUMABLE_BYTES and reader.can_split()
        return False

    def write(
        self, warehouse: Warehouse, files: Sequence[InputFile], run_id: str, night: date
    ) -> None:
        """Replace the ledger table with the entries of the files that are still there."""
        rows = [asdict(self.entries[file.name]) for file in files if file.name in self.entries]
        staged = warehouse.stage(LEDGER, pa.Table.from_pylist(rows, LEDGER.schema), run_id, night)
        warehouse.commit(LEDGER, staged, warehouse.files(LEDGER))

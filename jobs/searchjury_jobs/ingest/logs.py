"""Insert parsed searches and events by key, so that reading anything twice is harmless.

Only hashes of the keys are shuffled. Rows follow where a hash repeats, and their keys decide.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from searchjury.feedback.pages import BEST_PAGE_FIRST
from searchjury.flow import Flow, Part, Piece, Route, Sent, hashes
from searchjury.formats.sql import query
from searchjury.relational import constant, total, where
from searchjury_jobs.ingest.parse import LOG_KEYS
from searchjury_jobs.night import Night
from searchjury_jobs.store.journal import mark_delivery
from searchjury_jobs.store.shelf import Shelf, written
from searchjury_jobs.store.warehouse import DataFile, count_rows
from searchjury_jobs.tables.base import DATE, Table
from searchjury_jobs.tables.ingest import EVENTS, SEARCHES

_PART_ROWS = 1_200_000
# A delivery's small files are merged as they are stored, if there are more than this.
_MANY_FILES, _SMALL_BYTES = 256, 1 << 20

_WINNERS = {
    # A stored search keeps its day, so that no night loses what it has counted.
    SEARCHES.name: f"""
        SELECT * REPLACE (
            coalesce(min(date) FILTER (stored) OVER search, min(date) OVER search) AS date)
        FROM rows WINDOW search AS (PARTITION BY search_id)
        QUALIFY NOT stored AND 1 = row_number() OVER (
            PARTITION BY search_id, "offset" ORDER BY {BEST_PAGE_FIRST}, stored DESC)""",
    EVENTS.name: """
        FROM rows QUALIFY NOT stored AND 1 = row_number() OVER (
            PARTITION BY event_key ORDER BY unterminated NULLS FIRST, stored DESC, timestamp,
                search_id, action, doc_id, dwell_seconds, copied_words)""",
}
_KEYS = Route("keys", pa.schema({"hash": pa.int64(), "file": pa.int32()}), "hash")
_REPEATED = Route("repeated", _KEYS.schema, "file")
_REPLACED = Route("replaced", pa.schema({"file": pa.int32()}))
_NEW_EVENTS = Route("events", pa.schema({"hash": pa.int64()}), "hash")
_NEW_SEARCHES = Route("searches", _NEW_EVENTS.schema, "hash")
_OLD_SEARCHES = Route("stored", _NEW_EVENTS.schema.append(DATE), "hash")
_LATE = Route("late", pa.schema([DATE, ("events", pa.int64())]))


def around(days: Iterable[date], before: int, after: int) -> set[date]:
    """Return the days, with some days before and after each."""
    return {day + timedelta(step) for day in set(days) for step in range(-before, after + 1)}


def insert_logs(night: Night, searches: list[DataFile], events: list[DataFile]) -> Counter[str]:
    """Store what is new in the parsed files, and return the counts."""
    searches, events = _new_rows(night, SEARCHES, searches), _new_rows(night, EVENTS, events)
    changed = _days_of_late_events(night, searches, events)
    records = (piece() for piece in night.shelf.pieces(searches, _only(SEARCHES, "records")))
    counts = {
        "searches.stored": sum(pc.sum(rows[0]).as_py() for piece in records for rows in piece),
        "events.stored": count_rows(events),
        "events.without_search": changed.pop(None, 0),
    }
    for file in searches:
        changed[file.day] += file.rows
    # The marks go first: one too many only costs a night's computing.
    mark_delivery(night.warehouse, night.run_id, {day: n for day, n in changed.items() if day})
    for table, files in ((SEARCHES, searches), (EVENTS, events)):
        if files:
            night.warehouse.commit(table, files)
    return Counter(counts)


def _new_rows(night: Night, table: Table, parsed: list[DataFile]) -> list[DataFile]:
    """Return files with the new rows. A parsed file in which no key repeats is one as it is."""
    late = night.settings.input.late_days
    stored = night.warehouse.files(table, around((file.day for file in parsed), late, late))
    contest = _Contest(night.shelf, table, [*parsed, *stored], len(parsed))
    small = [number for number, file in enumerate(parsed) if file.size < _SMALL_BYTES]
    merged = frozenset(small if len(small) > _MANY_FILES else ())
    flow = night.flow(count_rows(contest.files), _PART_ROWS).read(contest.keys(), _KEYS)
    flow = flow.then(partial(contest.find, merged)).then(contest.fetch).then(contest.decide)
    found = flow.collect()
    replaced = set(found[_REPLACED]["file"].to_pylist())
    return [f for n, f in enumerate(parsed) if n not in replaced] + written(found, table)


@dataclass(frozen=True)
class _Contest:
    """The steps that leave one record of each key. The first files are new, the others stored."""

    shelf: Shelf
    table: Table
    files: list[DataFile]
    new_files: int

    @property
    def _rivals(self) -> Route:
        columns = [*self.table.schema, DATE, ("stored", pa.bool_())]
        return Route("rivals", pa.schema(columns), LOG_KEYS[self.table.name])

    def keys(self) -> list[Piece]:
        """Return the hash of each row's key, with the number of its file."""
        key = _only(self.table, LOG_KEYS[self.table.name])

        def read(piece: Piece, number: int) -> Iterable[pa.Table]:
            return (constant(_hashed(rows), "file", number) for rows in piece())

        return [
            partial(read, piece, number)
            for number, file in enumerate(self.files)
            for piece in self.shelf.pieces([file], key)
        ]

    def find(self, merged: frozenset[int], part: Part) -> Sent:
        """Tell each file which of its keys a new row shares with another. `merged` files: all."""
        keys, files = (column.to_numpy() for column in part[_KEYS].columns)
        ordered = np.sort(keys)
        repeated = _among(keys, ordered[1:][ordered[1:] == ordered[:-1]])
        new = files < self.new_files
        contested = _among(keys, keys[repeated & new]) | np.isin(files, list(merged))
        return _REPEATED(part[_KEYS].filter(contested))

    def fetch(self, part: Part) -> Sent:
        """Send on the rows with those keys. A new file is written again without them."""
        for number in pc.unique(part[_REPEATED]["file"]).to_pylist():
            file, stored = self.files[number], number >= self.new_files
            wanted = where(part[_REPEATED], file=number)["hash"].to_numpy()
            for rows in self.shelf.batches(file, self.table.schema.append(DATE)):
                contested = _among(hashes(rows[LOG_KEYS[self.table.name]]), wanted)
                yield self._rivals, constant(rows.filter(contested), "stored", stored)
                if not stored:
                    yield self.shelf.put(self.table, rows.filter(~contested), file.day)
            yield _REPLACED, pa.table({"file": [number]})

    def decide(self, part: Part) -> Sent:
        """Put the new rows that beat every other record of their key."""
        winners = query(_WINNERS[self.table.name], part[self._rivals])
        for day in pc.unique(winners["date"]).to_pylist():
            yield self.shelf.put(self.table, where(winners, date=day), day)


def _days_of_late_events(
    night: Night, searches: Sequence[DataFile], events: Sequence[DataFile]
) -> Counter[date | None]:
    """Count the new events of stored searches by the search's day; under None, those of none."""
    days = around((file.day for file in events), night.settings.input.late_days, 1)
    sources = {
        _NEW_EVENTS: events,
        _NEW_SEARCHES: searches if events else [],
        _OLD_SEARCHES: night.warehouse.files(SEARCHES, days),
    }
    flow: Flow = night.flow(sum(map(count_rows, sources.values())), _PART_ROWS)
    ids = _only(SEARCHES, "search_id").append(DATE)
    for route, files in sources.items():
        flow = flow.read(night.shelf.pieces(files, ids), lambda rows, to=route: to(_hashed(rows)))
    late = total(flow.then(_late_events).collect()[_LATE], ["date"])
    return Counter(dict(zip(*late.to_pydict().values(), strict=True)))


def _late_events(part: Part) -> Sent:
    # A search that arrives with its events has marked its day already.
    events = part[_NEW_EVENTS]["hash"]
    late = events.filter(pc.invert(pc.is_in(events, part[_NEW_SEARCHES]["hash"])))
    stored = part[_OLD_SEARCHES]
    stored = stored.filter(pc.is_in(stored["hash"], late)).sort_by("date")
    days = pa.table({"date": stored["date"].take(pc.index_in(late, stored["hash"]))})
    return _LATE(total(constant(days, "events", 1), ["date"]))


def _hashed(rows: pa.Table) -> pa.Table:
    return rows.set_column(0, "hash", pa.array(hashes(rows[0])))


def _among(values: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    return np.asarray(pc.is_in(pa.array(values), pa.array(wanted)))


def _only(table: Table, name: str) -> pa.Schema:
    return pa.schema([table.schema.field(name)])

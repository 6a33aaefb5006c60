"""Read input files in process. Any bad record is an error here, since nothing keeps rejects."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from os import PathLike, cpu_count
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from searchjury.errors import InputError
from searchjury.formats.reader import TREC, Reader, engine_names, is_input, rename_engines
from searchjury.formats.records import ReadOptions
from searchjury.formats.source import Source
from searchjury.formats.state import KEYS, settle

Paths = str | PathLike[str] | Iterable[str | PathLike[str]]


def read_runs(paths: Paths) -> pa.Table:
    """Return one row per ranked list: engine, query_id, doc_ids, scores, repeats."""
    return read_table("runs", paths)


def read_judgments(paths: Paths) -> pa.Table:
    """Return one row per judged pair: query_id, doc_id, grade."""
    return read_table("judgments", paths).select(["query_id", "doc_id", "grade"])


def read_folder(input_folder: str | PathLike[str], kind: str) -> pa.Table:
    """Return the rows of one sub-folder of an input folder."""
    return read_table(kind, Path(input_folder, kind))


def read_table(kind: str, paths: Paths, options: ReadOptions | None = None) -> pa.Table:
    """Return the rows of files or folders of one kind, such as "documents"."""
    options = options or ReadOptions()
    readers = [Reader(kind, source, options) for source in _sources(paths, options.encoding)]
    with ThreadPoolExecutor(cpu_count()) as pool:
        files = [
            (r, rows) for r, rows in zip(readers, pool.map(_read, readers), strict=True) if rows
        ]
    if not files:
        raise InputError(f"found no {kind} in {', '.join(r.source.name for r in readers) or paths}")
    if kind == "runs":
        tags = {
            r.source.name: pc.unique(t["engine"]).to_pylist() for r, t in files if r.format == TREC
        }
        names = engine_names(tags)
        tables = [rename_engines(rows, reader.source.name, names) for reader, rows in files]
        return settle(kind, pa.concat_tables(tables))
    rows = pa.concat_tables(rows for _, rows in files).drop_columns("line")
    if kind in KEYS:
        rows = settle(kind, rows.append_column("line", pa.arange(0, len(rows)))).drop_columns(
            "line"
        )
    return rows


def _sources(paths: Paths, encoding: str) -> list[Source]:
    sources = []
    for path in dict.fromkeys(map(Path, [paths] if isinstance(paths, str | PathLike) else paths)):
        if not path.exists():
            raise InputError(f"{path}: no such file")
        below = sorted(path.rglob("*")) if path.is_dir() else []
        files = [f for f in below if f.is_file() and is_input(f.relative_to(path).as_posix())]
        for file in files if path.is_dir() else [path]:
            piped = None if file.is_file() else file.read_bytes()
            sources.append(
                Source(str(file.absolute()), str(file), encoding=encoding, content=piped)
            )
    return sources


def _read(reader: Reader) -> pa.Table | None:
    tables = []
    for batch in reader.batches():
        for reject in batch.rejects[:1].to_pylist():
            place = f"{reader.source.name}, line {reject['line']}"
            raise InputError(f"{place}: {reject['field'] or 'the record'} {reject['reason']}")
        tables.append(batch.rows)
    return pa.concat_tables(tables) if tables else None

"""A dry run of the readers, in process."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from datetime import date
from difflib import get_close_matches
from os import cpu_count

import pyarrow as pa
import pyarrow.compute as pc

from searchjury.errors import InputError
from searchjury.formats.fields import LOGS
from searchjury.formats.logs import ONLY_ENGINE
from searchjury.formats.reader import Reader
from searchjury_jobs.ingest.files import FOLDERS, InputFile, list_input, no_data, read_options
from searchjury_jobs.ingest.tally import Tally, main_reasons, problems
from searchjury_jobs.settings import Settings
from searchjury_jobs.store.location import Location

# Files are read whole up to this much text in all. Of more, each file's start is read.
_WHOLE_BYTES = 200 << 20
_MOST_FILES = 60
_MOST_NAMES = 12


@dataclass
class _Look:
    tally: Tally
    reader: Reader
    partial: bool = False
    days: set[date] = field(default_factory=set)
    names: dict[str, set[str]] = field(default_factory=dict)


def check_input(root: Location, settings: Settings, *, whole: bool) -> tuple[list[str], list[str]]:
    """Return the lines that describe the input, and the problems that would close the gate."""
    files, strays = list_input(root)
    whole = whole or sum(file.text_bytes(file.size) for file in files) <= _WHOLE_BYTES
    lines, chosen = [], []
    for folder in FOLDERS:
        of_folder = [file for file in files if file.folder == folder]
        chosen += of_folder if whole else of_folder[:: 1 + len(of_folder) // _MOST_FILES]
    with ThreadPoolExecutor(cpu_count()) as pool:
        looks = list(pool.map(lambda file: _look(file, root, settings, whole), chosen))
    for look in looks:
        lines += _describe(look, settings)
    if len(chosen) < len(files):
        lines.append(f"Read {len(chosen):,} of {len(files):,} files; --all reads every one.")
    for top in dict.fromkeys(file.name.partition("/")[0] for file in strays):
        near = get_close_matches(top.lower().partition(".")[0], FOLDERS, n=1)
        hint = f"did you mean {near[0]}/?" if near else "it is not in an input sub-folder"
        lines.append(f"{top}: ignored; {hint}")
    found = problems([look.tally for look in looks], settings)
    return lines, found if any(file.size for file in files) else [no_data(root)]


def _look(file: InputFile, root: Location, settings: Settings, whole: bool) -> _Look:
    look = _Look(Tally(file), file.reader(root, read_options(settings)))
    try:
        for number, batch in enumerate(look.reader.batches()):
            if number and batch.records and not whole:
                look.partial = True
                break
            look.tally.add(batch)
            for name in {"engine", "action"} & set(batch.rows.column_names):
                look.names.setdefault(name, set()).update(pc.unique(batch.rows[name]).to_pylist())
            if file.folder in LOGS:
                local = batch.rows["timestamp"].cast(pa.timestamp("us", settings.timezone))
                look.days.update(pc.unique(local.cast(pa.date32())).to_pylist())
    except InputError as error:
        look.tally.error = str(error)
    return look


def _describe(look: _Look, settings: Settings) -> list[str]:
    tally, reader = look.tally, look.reader
    aside = ["  set aside, as input.set_aside allows"] if tally.set_aside_for(settings) else []
    if tally.error:
        return [tally.error, *aside]
    is_ubi = reader.form is not None and reader.form.ubi
    traits = ["UBI" if is_ubi else None, reader.format, reader.source.compression]
    counts = f"{'first ' if look.partial else ''}{tally.counts['records']:,} records"
    if skipped := tally.counts["not_a_search"]:
        why = {"searches": "not a search (facet requests, other sites)", "judgments": "not graded"}
        counts += f", {skipped:,} {why.get(tally.file.folder, 'not wanted')}"
    lines = [
        f"{tally.file.name}: {', '.join(filter(None, traits))}",
        f"  {counts}, {tally.counts['rejected']:,} rejected",
    ]
    if fields := sorted(name for name in reader.fields if ":" not in name):
        lines.append(f"  fields: {', '.join(fields)}")
    if look.days:
        lines.append(f"  days ({settings.timezone}): {min(look.days)} to {max(look.days)}")
    for name, values in look.names.items():
        more = f" and {len(values) - _MOST_NAMES} more" if len(values) > _MOST_NAMES else ""
        lines.append(f"  {name}s: {', '.join(sorted(values)[:_MOST_NAMES])}{more}")
    if is_ubi and look.names.get("engine") == {ONLY_ENGINE}:
        lines.append(
            "  UBI has no engine field, so there is one engine until input.fields.searches.engine "
            "names a path"
        )
    if tally.file.folder == "searches" and fields and not {"results", "doc_id"} & set(fields):
        lines.append("  no results field: lists are known only from impression events")
    return lines + [f"  {reason}" for reason in main_reasons([tally])] + aside

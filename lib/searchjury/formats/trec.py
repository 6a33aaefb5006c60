"""TREC runs and qrels: fields between white space, with no header."""

import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from searchjury.formats.fields import NATIVE, Form
from searchjury.formats.records import Records
from searchjury.formats.source import Source

_LAYOUTS = {
    "runs": ("query_id", "Q0", "doc_id", "rank", "score", "engine"),
    "judgments": ("query_id", "iteration", "doc_id", "grade"),
}
_NUMBER = r"[+-]?[\d.,]+\S*"
_LINES = {
    "runs": re.compile(rf"^[ \t]*(?:\S+[ \t]+){{4}}{_NUMBER}[ \t]+\S", re.MULTILINE),
    "judgments": re.compile(rf"^[ \t]*(?:\S+[ \t]+){{3}}{_NUMBER}\s*$", re.MULTILINE),
}


def looks_like_trec(head: str, kind: str) -> bool:
    """Tell whether a line near the start has the fields of this kind of TREC file."""
    return kind in _LINES and _LINES[kind].search(head) is not None


def read_trec(source: Source, kind: str) -> Iterator[tuple[Form, Records]]:
    """Yield records whose columns hold each field as text. Words after a run's tag are ignored."""
    layout = _LAYOUTS[kind]
    for records in source.lines():
        text = pc.ascii_trim_whitespace(records["text"])
        words = pc.ascii_split_whitespace(text)
        offsets = words.offsets.to_numpy()
        widths = np.diff(offsets)
        odd = widths < len(layout) if kind == "runs" else widths != len(layout)
        records.ignore(pc.match_substring_regex(text, r"^(#(\s|$)|$)"))
        if odd.any():
            records.ignore(odd & pc.starts_with(text, "#").to_numpy(zero_copy_only=False))
            records.reject(odd, None, f"does not have the fields {' '.join(layout)}")
        out = None if records.alive.all() else ~records.alive
        records.columns = {
            field: words.values.take(pa.array(offsets[:-1] + place, mask=out))
            for place, field in enumerate(layout)
            if field not in ("Q0", "iteration", "rank")
        }
        yield NATIVE[kind], records

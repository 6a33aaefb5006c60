"""TREC runs and qrels: fields between white space, with no header."""

import re
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, pairwise
from typing import cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from searchjury.arrays import Ints, bytes_of
from searchjury.formats.fields import NATIVE, Form
from searchjury.formats.records import Records
from searchjury.formats.source import Source

_LAYOUTS = {
    "runs": ("query_id", "Q0", "doc_id", "rank", "score", "engine"),
    "judgments": ("query_id", "iteration", "doc_id", "grade"),
}
_PLAIN_LINES = 30
# Splitting a block takes ten times its size, which should stay near the processor's cache.
_BLOCK_BYTES = 2 << 20
_NUMBER = r"[+-]?[\d.,]+\S*"
_LINES = {
    "runs": re.compile(rf"^[ \t]*(?:\S+[ \t]+){{4}}{_NUMBER}[ \t]+\S", re.MULTILINE),
    "judgments": re.compile(rf"^[ \t]*(?:\S+[ \t]+){{3}}{_NUMBER}\s*$", re.MULTILINE),
}


def looks_like_trec(head: str, kind: str) -> bool:
    """Tell whether a line near the start has the fields of this kind of TREC file."""
    return kind in _LINES and _LINES[kind].search(head) is not None


def is_plain_trec(head: str, kind: str) -> bool:
    """Tell whether the file starts with such lines only, so that no header need be looked for."""
    lines = head.splitlines()[:_PLAIN_LINES]
    return not head.lstrip().startswith("{") and all(looks_like_trec(line, kind) for line in lines)


def read_trec(source: Source, kind: str) -> Iterator[tuple[Form, Records]]:
    """Yield records whose columns hold each field as text. Words after a run's tag are ignored."""
    # The next block is split while the caller works on the block before.
    with ThreadPoolExecutor(1) as pool:
        blocks = (pool.submit(_fields, lines, kind) for lines in source.lines(_BLOCK_BYTES))
        for block, _ in pairwise(chain(blocks, [None])):
            yield NATIVE[kind], cast(Future, block).result()


def _fields(records: Records, kind: str) -> Records:
    layout = _LAYOUTS[kind]
    words, initials, offsets = _words(records["text"])
    widths = np.diff(offsets)
    odd = widths < len(layout) if kind == "runs" else widths != len(layout)
    if odd.any() or (initials == ord("#")).any():
        text = pc.ascii_trim_whitespace(records["text"])
        records.ignore(pc.match_substring_regex(text, r"^(#(\s|$)|$)"))
        records.ignore(odd & (initials == ord("#")))
        records.reject(odd, None, f"does not have the fields {' '.join(layout)}")
    out = None if records.alive.all() else ~records.alive
    records.columns = {
        field: words.take(pa.array(2 * (offsets[:-1] + place), mask=out))
        for place, field in enumerate(layout)
        if field not in ("Q0", "iteration", "rank")
    }
    return records


def _words(lines: pa.StringArray) -> tuple[pa.StringArray, np.ndarray, Ints]:
    """Return the words, each line's first byte that is no space, and the offsets of its words.

    No text is copied: word i is value 2i, and the values between them are the white space.
    """
    text, ends = bytes_of(lines)
    # Spaces stand before and after the text, and a last edge closes the value after its last word.
    is_space = np.ones(len(text) + 3, dtype=bool)
    np.logical_or(text == ord(" "), text - ord("\t") <= ord("\r") - ord("\t"), out=is_space[1:-2])
    is_space[-1] = False
    edges = (is_space[1:] != is_space[:-1]).nonzero()[0].astype(np.int32)
    edges[-1] = len(text)
    words = pa.StringArray.from_buffers(len(edges) - 1, pa.py_buffer(edges), pa.py_buffer(text))
    starts = np.ascontiguousarray(edges[::2])
    offsets = starts.searchsorted(ends)
    initials = text.take(starts[offsets[:-1]], mode="clip") if len(text) else offsets[:-1]
    return words, initials, offsets

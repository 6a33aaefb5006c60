"""Items of evidence: how a citation's are stored, and what two citations share."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array

from searchjury.arrays import Floats, Ints, encode, flatten, offsets_of, owners

FACETS = {
    "attributes": ("email", "phone", "postcode", "city", "state"),
    # `link` is a host that the page links to, and `cited` is its own: each matches the other.
    "links": ("host", "link", "cited", "site", "folder", "url"),
    # `initialled` only says that the page has a `middle`, which shows when two differ.
    "pages": ("phrase", "title", "word", "middle", "initialled"),
}
KINDS = tuple(kind for kinds in FACETS.values() for kind in kinds)
KIND = {kind: number for number, kind in enumerate(KINDS)}
ALL = "all"
"""Stands for the three facets together."""


def pack(strengths: Mapping[tuple[str, str], float]) -> tuple[str | None, bytes]:
    """Return (kind, value) items as lines of `kind:value`, and their strengths as half floats.

    Spark then moves two values for a citation, and not hundreds.
    """
    items = sorted(strengths, key=lambda item: KIND[item[0]])
    lines = "\n".join(f"{kind}:{value}" for kind, value in items)
    return lines or None, np.array([strengths[item] for item in items], "<f2").tobytes()


def unpack(lines: pa.Array | pa.ChunkedArray) -> tuple[pa.Array, Ints]:
    """Return the items of a column of packed ones, and the offsets of each citation's."""
    return flatten(pc.split_pattern(lines, "\n"))


@dataclass(frozen=True)
class Items:
    """The items of a batch of citations, flat. Each citation's are in the order of KINDS."""

    names: pa.ChunkedArray
    """The name that each citation was returned for."""
    citations: Ints
    kinds: Ints
    codes: Ints
    strengths: Floats
    vocabulary: pa.Array

    @classmethod
    def of(cls, citations: pa.Table, column: str = "items") -> "Items":
        """Unpack rows of `name`, `items` and `strengths`, or another column of packed items."""
        items, offsets = unpack(citations[column])
        codes, vocabulary = encode(items)
        prefixes = pc.list_element(pc.split_pattern(vocabulary, ":", max_splits=1), 0)
        kinds = pc.index_in(prefixes, pa.array(KINDS)).to_numpy().astype(np.int64)
        packed = citations["strengths"].drop_null().to_pylist() if column == "items" else []
        strengths = np.frombuffer(b"".join(packed), "<f2").astype(float)
        return cls(citations["name"], owners(offsets), kinds[codes], codes, strengths, vocabulary)


class Overlaps:
    """What citations share: per kind, the sum over common items of the two weights' product."""

    def __init__(self, items: Items, weights: Floats) -> None:
        kept = np.flatnonzero(weights)
        self._weights, self._codes = weights[kept], items.codes[kept]
        self._kinds, self._width = items.kinds[kept], len(items.vocabulary) + 1
        self._sought = _partners(items.vocabulary)[self._codes]
        rows = items.citations[kept] * len(KINDS) + self._kinds
        self._offsets = offsets_of(np.bincount(rows, minlength=len(items.names) * len(KINDS)))

    def between(self, left: range, right: range) -> csr_array:
        """Return the overlaps of two runs of citations, by one sparse product.

        A row is one kind of one left citation, and a column is a right citation.
        """
        by_kind = self._offsets[left.start * len(KINDS) : left.stop * len(KINDS) + 1]
        whole = self._offsets[right.start * len(KINDS) : right.stop * len(KINDS) + 1 : len(KINDS)]
        own, other = slice(by_kind[0], by_kind[-1]), slice(whole[0], whole[-1])
        # Numbered anew, the columns are as few as these citations' items, whatever the batch.
        codes, distinct = encode(pa.array(np.append(self._sought[own], self._codes[other])))
        sought, held = np.split(codes, [own.stop - own.start])

        def matrix(weights: Floats, columns: Ints, offsets: Ints) -> csr_array:
            shape = (len(offsets) - 1, len(distinct))
            return csr_array((weights, columns, offsets - offsets[0]), shape=shape)

        return matrix(self._weights[own], sought, by_kind) @ (
            matrix(self._weights[other], held, whole).T
        )

    def common(self, left: Ints, right: Ints) -> tuple[Ints, Ints, Ints, Floats]:
        """Return the pair, kind, code and weight of each item that these pairs share."""
        offsets = self._offsets[:: len(KINDS)]
        shape = (len(offsets) - 1, self._width)
        sought = csr_array((self._weights, self._sought, offsets), shape=shape)
        held = csr_array((self._weights, self._codes, offsets), shape=shape)
        shared = sought[left].multiply(held[right]).tocoo()
        kind_of_code = np.zeros(self._width, dtype=np.int64)
        kind_of_code[self._codes] = self._kinds
        return shared.row, kind_of_code[shared.col], shared.col, shared.data


def _partners(vocabulary: pa.Array) -> Ints:
    """Return the code that each item matches: its own, but for links and the hosts they cite."""
    partners = np.arange(len(vocabulary))
    links, cited = (
        np.flatnonzero(pc.starts_with(vocabulary, prefix)) for prefix in ("link:", "cited:")
    )
    targets = pc.replace_substring(vocabulary.take(links), "link:", "cited:", max_replacements=1)
    found = pc.index_in(targets, vocabulary.take(cited)).fill_null(-1).to_numpy()
    partners[links] = partners[cited] = len(vocabulary)
    links, cited = links[found >= 0], cited[found[found >= 0]]
    partners[links], partners[cited] = cited, links
    return partners

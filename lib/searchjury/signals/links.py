"""The graph of links between documents, and PageRank on one that fits in memory."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from searchjury.arrays import flatten, owners
from searchjury.frames import apply
from searchjury.relational import Frame, join, total

DAMPING = 0.85
STEPS = 72
"""Each step cuts the error by the damping at least, so these leave at most about 1e-5."""
_LINKS = pa.schema({"source": pa.string(), "address": pa.string()})
_ADDRESSES = pa.schema({"target": pa.string(), "address": pa.string()})
_EDGES = pa.schema({"source": pa.string(), "target": pa.string()})


def edges(documents: Frame) -> Frame:
    """Return each distinct `source, target` among documents (doc_id, url, links).

    A link names its target by id or by address. Links to oneself or to the unknown are dropped.
    """
    links = apply(_links, documents.select(["doc_id", "links"]), _LINKS)
    addresses = apply(_addresses, documents.select(["doc_id", "url"]), _ADDRESSES)
    found = join(links, addresses, ["address"]).select(_EDGES.names)
    source, target = found["source"], found["target"]
    elsewhere = pc.not_equal(source, target) if isinstance(found, pa.Table) else source != target
    return total(found.filter(elsewhere), _EDGES.names)


def pagerank(doc_ids: pa.Table, edges: pa.Table, steps: int = STEPS) -> pa.Table:
    """Add `score`, the PageRank, to a table of `doc_id`.

    Rank that reaches a page without links is spread evenly, which is the same as losing it at
    each step and scaling the result to a sum of 1.
    """
    source, target = (pc.index_in(edges[end], doc_ids["doc_id"]).to_numpy() for end in _EDGES.names)
    share = DAMPING / np.bincount(source)[source]
    rank: np.ndarray = np.ones(len(doc_ids))
    for _ in range(steps):
        rank = 1 - DAMPING + np.bincount(target, share * rank[source], len(rank))
    return doc_ids.append_column("score", pa.array(rank / rank.sum()))


def _links(documents: pa.Table) -> pa.Table:
    links, offsets = flatten(documents["links"])
    return pa.table([documents["doc_id"].take(owners(offsets)), _plain(links)], _LINKS.names)


def _addresses(documents: pa.Table) -> pa.Table:
    names = [[documents["doc_id"], _plain(documents[name])] for name in ("doc_id", "url")]
    return pa.concat_tables(pa.table(pair, _ADDRESSES.names) for pair in names).drop_null()


def _plain(addresses: pa.Array) -> pa.Array:
    """Drop what does not tell web pages apart: the scheme, `www.`, a last slash, a fragment."""
    return pc.replace_substring_regex(
        addresses, r"^https?://(?:www\.)?([^#]*?)/?(?:#.*)?$", r"//\1"
    )

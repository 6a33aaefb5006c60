"""Caches of what was read from documents, so that a night reads only the contents that are new."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from searchjury.flow import Flow, Part, Piece, Route, Sent
from searchjury.frames import Kernel
from searchjury.lists import key_numbers
from searchjury.relational import constant, join
from searchjury.sources import through
from searchjury_jobs.night import Night
from searchjury_jobs.shared_steps import route
from searchjury_jobs.store.shelf import written
from searchjury_jobs.tables.base import Table
from searchjury_jobs.tables.ingest import DOCUMENTS

DOCUMENT_KEYS = pa.schema({"doc_id": "string", "content_hash": "string", "piece": "int64"})


def document_keys(night: Night) -> list[Piece]:
    """Return the documents' `DOCUMENT_KEYS`. `piece` tells where the rest of the row is."""
    pieces = night.pieces(DOCUMENTS, ["doc_id", "content_hash"])
    return [
        numbered
        for number, piece in enumerate(pieces)
        for numbered in through(partial(constant, name="piece", value=number), [piece])
    ]


def fill(
    night: Night, flow: Flow, cache: Table, wanted: Sequence[Piece], schema: pa.Schema, read: Kernel
) -> None:
    """Add the rows that the cache lacks. Its keys are the columns that it shares with the schema.

    The wanted rows have `DOCUMENT_KEYS`. `read` gets one of them for each missing key, with its
    document's columns, and returns a row of the cache for it.
    """
    keys = [name for name in cache.schema.names if name in schema.names]
    known, asked = route(cache, *keys, key="content_hash"), Route("asked", schema, "content_hash")
    missing = Route("missing", schema, "piece")
    pages = Route("pages", pa.unify_schemas([schema, DOCUMENTS.schema]), "content_hash")
    documents, shelf = night.pieces(DOCUMENTS), night.shelf

    def find_missing(part: Part) -> Sent:
        rows = join(part[asked].drop_null(), part[known], keys, "left_anti")
        return missing(rows.take(np.unique(key_numbers(rows, keys), return_index=True)[1]))

    def fetch(part: Part) -> Sent:
        for number in pc.unique(part[missing]["piece"]).to_pylist():
            for batch in documents[number]():
                yield pages, join(part[missing], batch, ["doc_id", "content_hash"])

    flow = flow.read(wanted, asked).read(night.pieces(cache, keys), known)
    flow = flow.then(find_missing).then(fetch).then(lambda p: [shelf.put(cache, read(p[pages]))])
    night.warehouse.commit(cache, written(flow.collect(), cache))

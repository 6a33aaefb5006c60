"""From searches to counts per list and per position, on Arrow or on Spark."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from searchjury.arrays import Column, Ints, flatten, nest, offsets_of, owners, ranks
from searchjury.feedback.actions import TRAFFIC, VISIT, Weighing, summarise
from searchjury.feedback.joining import attach_events
from searchjury.frames import apply
from searchjury.lists import repeats
from searchjury.relational import Frame, total, union, unnest

_TEXT = pa.string()
_KEYS = pa.schema({"date": pa.date32(), "engine": _TEXT, "query_id": _TEXT, "counted": pa.bool_()})
OUTCOMES = pa.schema(
    [
        *_KEYS,
        *TRAFFIC,
        *((name, _TEXT) for name in ("segment", "query", "user_key")),
        ("robot", pa.bool_()),
        ("shown", pa.binary()),
        ("rows", pa.list_(VISIT)),
    ]
)
_IMPRESSIONS = pa.schema(
    [*_KEYS, ("doc_id", _TEXT), ("rank", pa.int32()), ("impressions", pa.int64())]
)
_LIST_KEYS = ["engine", "query_id", "segment", "shown"]
_KNOWN = pa.schema(OUTCOMES.field(name) for name in [*_LIST_KEYS, "searches"])
_SCORABLE = _KNOWN.set(3, pa.field("doc_ids", pa.list_(_TEXT)))
# No UTF-8 text holds this byte. A list is far cheaper to move and to compare as one value.
_END = b"\xff"


def outcomes(searches: pa.Table, events: pa.Table, weighing: Weighing, late_days: int) -> pa.Table:
    """Return one row of `OUTCOMES` per search. `counted` says whether it counts for relevance."""
    if not len(searches):
        return OUTCOMES.empty_table()
    rows = summarise(attach_events(searches, events, late_days), weighing)
    return rows.append_column("shown", _pack(rows["results"])).select(OUTCOMES.names).cast(OUTCOMES)


def count(searches: Frame, keep: Callable[[Frame], Frame]) -> tuple[Frame, Frame]:
    """Return the traffic per distinct list, and the impressions and visits per document and rank.

    Takes `OUTCOMES`. Rank 0 is outside the list. `keep` computes a frame once, for several uses.
    """
    # Equal lists are collapsed before they are taken apart, so a hot query costs no more.
    keys = [*_KEYS.names, "segment", "query", "shown"]
    lists = keep(total(searches.select([*keys, *TRAFFIC.names]), keys))
    shown = apply(_impressions, lists.select([*_KEYS.names, "shown", "searches"]), _IMPRESSIONS)
    positions = total(union([shown, unnest(searches, _KEYS.names)]), _IMPRESSIONS.names[:-1])
    return lists, keep(positions)


def scorable_lists(lists: Frame) -> Frame:
    """Return `engine, query_id, segment, doc_ids, searches`: each list as far as it is known."""
    known = total(apply(_known_part, lists.select(_KNOWN.names), _KNOWN), _LIST_KEYS)
    return apply(
        lambda rows: rows.append_column("doc_ids", nest(*_unpack(rows["shown"]))), known, _SCORABLE
    )


def _impressions(lists: pa.Table) -> pa.Table:
    doc_ids, offsets = _unpack(lists["shown"])
    shown = lists.select(_KEYS.names).take(owners(offsets)).append_column("doc_id", doc_ids)
    shown = shown.append_column("rank", pa.array(ranks(offsets)))
    shown = shown.append_column("impressions", lists["searches"].take(owners(offsets)))
    shown = shown.filter(pc.and_not(doc_ids.is_valid(), repeats(doc_ids, offsets)))
    return total(shown, _IMPRESSIONS.names[:-1])


def _known_part(lists: pa.Table) -> pa.Table:
    """Cut each list at its first unknown rank and drop repeats. One known nowhere drops out."""
    lists = lists.filter(lists["shown"].is_valid())
    doc_ids, offsets = _unpack(lists["shown"])
    gaps = offsets_of(np.asarray(doc_ids.is_null()))
    kept = (gaps[1:] == gaps[offsets[:-1]][owners(offsets)]) & ~repeats(doc_ids, offsets)
    cut = offsets_of(kept)[offsets]
    lists = lists.drop_columns("shown").append_column(
        "shown", _pack(nest(doc_ids.filter(kept), cut))
    )
    return lists.filter((np.diff(cut) > 0) | (np.diff(offsets) == 0))


def _pack(lists: Column) -> pa.Array:
    """Return each list as its ids, each followed by `_END`. An unknown rank is an empty id."""
    doc_ids, offsets = flatten(lists)
    ended = pc.binary_join_element_wise(doc_ids.cast(pa.binary()).fill_null(b""), b"", _END)
    return pc.if_else(lists.is_valid(), pc.binary_join(nest(ended, offsets), b""), None)


def _unpack(packed: Column) -> tuple[pa.Array, Ints]:
    doc_ids, offsets = flatten(pc.split_pattern(packed.fill_null(b""), _END))
    doc_ids = doc_ids.take(np.delete(np.arange(offsets[-1]), offsets[1:] - 1)).cast(_TEXT)
    return pc.if_else(pc.equal(doc_ids, ""), None, doc_ids), offsets - np.arange(len(offsets))

"""From searches to counts per list and per position, on Arrow or on Spark."""

from collections.abc import Callable, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from searchjury.arrays import Column, Ints, flatten, nest, offsets_of, owners, ranks
from searchjury.feedback.actions import TRAFFIC, VISIT, Weighing, summarise
from searchjury.feedback.joining import attach_events
from searchjury.frames import apply
from searchjury.lists import repeats
from searchjury.relational import Frame, total, union, where

_TEXT = pa.string()
_KEYS = pa.schema({"date": pa.date32(), "engine": _TEXT, "query_id": _TEXT, "counted": pa.bool_()})
_POSITION = pa.schema([*_KEYS, VISIT.field("doc_id"), VISIT.field("rank")])
_LIST = pa.schema([*_KEYS, ("segment", _TEXT), ("query", _TEXT), ("shown", pa.binary())])
_USER = pa.schema({"date": pa.date32(), "engine": _TEXT, "segment": _TEXT, "user_key": _TEXT})
TALLIES = {
    "users": pa.schema([*_USER, *TRAFFIC]),
    "lists": pa.schema([*_LIST, *TRAFFIC]),
    "visits": pa.schema([*_KEYS, *VISIT]),
}
_IMPRESSIONS = _POSITION.append(pa.field("impressions", pa.int64()))
_LIST_KEYS = ["engine", "query_id", "segment", "shown"]
_KNOWN = pa.schema(TALLIES["lists"].field(name) for name in [*_LIST_KEYS, "searches"])
_SCORABLE = _KNOWN.set(3, pa.field("doc_ids", pa.list_(_TEXT)))
# No UTF-8 text holds this byte. A list is far cheaper to move and to compare as one value.
_END = b"\xff"


def tally(
    searches: pa.Table, events: pa.Table, weighing: Weighing, late_days: int
) -> dict[str, pa.Table]:
    """Return the `TALLIES` of some searches. They add up with those of any others.

    Searches say whether they are `counted` for relevance, and whether they are a `robot`'s.
    """
    if not len(searches):
        return {name: schema.empty_table() for name, schema in TALLIES.items()}
    rows, visits = summarise(attach_events(searches, events, late_days), weighing)
    for name in _KEYS.names:
        visits = visits.append_column(name, rows[name].take(visits["search"]))
    rows = rows.drop_columns(["events", "results"]).append_column("shown", _pack(rows["results"]))
    parts = [(where(rows, robot=False), _USER), (rows, _LIST), (visits, _POSITION)]
    return {
        name: total(part.select(schema.names), keys.names).cast(schema)
        for (name, schema), (part, keys) in zip(TALLIES.items(), parts, strict=True)
    }


def count(tallies: Mapping[str, Frame], keep: Callable[[Frame], Frame]) -> tuple[Frame, Frame]:
    """Return the traffic per distinct list, and the impressions and visits per document and rank.

    Rank 0 is outside the list. `keep` computes a frame once, for several uses.
    """
    # Equal lists are collapsed before they are taken apart, so a hot query costs no more.
    lists = keep(total(tallies["lists"], _LIST.names))
    shown = apply(_impressions, lists.select([*_KEYS.names, "shown", "searches"]), _IMPRESSIONS)
    return lists, keep(total(union([shown, tallies["visits"]]), _POSITION.names))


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
    return total(shown, _POSITION.names)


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

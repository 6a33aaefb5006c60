"""From searches to counts per list, per position and per document, on Arrow or on Spark."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from searchjury.arrays import flatten, nest, offsets_of, owners, ranks
from searchjury.feedback.actions import TRAFFIC, VISIT, Weighing, summarise
from searchjury.feedback.steps import sum_by, unnest
from searchjury.frames import apply
from searchjury.lists import repeats
from searchjury.relational import Frame, union

_KEYS = pa.schema(
    {"date": pa.date32(), "engine": pa.string(), "query_id": pa.string(), "counted": pa.bool_()}
)
_TEXTS = pa.list_(pa.string())
_SEARCHES = pa.schema(
    [
        *_KEYS,
        *TRAFFIC,
        *((name, pa.string()) for name in ("segment", "query", "user_key")),
        ("robot", pa.bool_()),
        ("results", _TEXTS),
        ("rows", pa.list_(VISIT)),
    ]
)
_IMPRESSIONS = pa.schema(
    [*_KEYS, ("doc_id", pa.string()), ("rank", pa.int32()), ("impressions", pa.int64())]
)
_LIST_KEYS = ["engine", "query_id", "segment", "doc_ids"]
_SCORABLE = pa.schema(
    zip([*_LIST_KEYS, "searches"], [*[pa.string()] * 3, _TEXTS, pa.int64()], strict=True)
)


@dataclass(frozen=True)
class Counts:
    """A log at three grains. Each has `date, engine, query_id` and `counted` (for relevance)."""

    searches: Frame
    """Per search: `segment, user_key, robot` and the traffic counts."""
    lists: Frame
    """Per `segment, query, results`: the traffic counts."""
    positions: Frame
    """Per `doc_id, rank`: `impressions` and the sums of `VISIT`. Rank 0 is outside the list."""


def count(searches: Frame, weighing: Weighing, keep: Callable[[Frame], Frame]) -> Counts:
    """Count searches with their events. `keep` computes a frame once, for several uses."""
    searches = keep(apply(partial(summarise, weighing=weighing), searches, _SEARCHES))
    # Equal lists are collapsed before they are taken apart, so a hot query costs no more.
    lists = keep(sum_by(searches, [*_KEYS.names, "segment", "query", "results"], TRAFFIC.names))
    shown = apply(_impressions, lists.select([*_KEYS.names, "results", "searches"]), _IMPRESSIONS)
    both = union([shown, unnest(searches, _KEYS.names)])
    positions = sum_by(both, _IMPRESSIONS.names[:-1], ["impressions", *VISIT.names[2:]])
    return Counts(searches, lists, keep(positions))


def scorable_lists(lists: Frame) -> Frame:
    """Return `engine, query_id, segment, doc_ids, searches`: each list as far as it is known."""
    lists = lists.select([*_LIST_KEYS[:-1], "results", "searches"])
    return sum_by(apply(_known_part, lists, _SCORABLE), _LIST_KEYS, ["searches"])


def _impressions(lists: pa.Table) -> pa.Table:
    doc_ids, offsets = flatten(lists["results"])
    shown = lists.select(_KEYS.names).append_column("impressions", lists["searches"])
    shown = shown.take(owners(offsets)).append_column("doc_id", doc_ids)
    shown = shown.append_column("rank", pa.array(ranks(offsets)))
    shown = shown.filter(pc.and_not(doc_ids.is_valid(), repeats(doc_ids, offsets)))
    return sum_by(shown, _IMPRESSIONS.names[:-1], ["impressions"])


def _known_part(lists: pa.Table) -> pa.Table:
    """Cut each list at its first unknown rank and drop repeats. One known nowhere drops out."""
    lists = lists.filter(lists["results"].is_valid())
    doc_ids, offsets = flatten(lists["results"])
    gaps = offsets_of(np.asarray(doc_ids.is_null()))
    kept = (gaps[1:] == gaps[offsets[:-1]][owners(offsets)]) & ~repeats(doc_ids, offsets)
    cut = offsets_of(kept)[offsets]
    lists = lists.append_column("doc_ids", nest(doc_ids.filter(kept), cut))
    return lists.filter((np.diff(cut) > 0) | (np.diff(offsets) == 0))

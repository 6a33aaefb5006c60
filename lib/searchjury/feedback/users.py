"""A first look at the log, per user: who searches like no person, and whether anyone pages."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from searchjury.flow import Flow, Part, Route, Sent
from searchjury.relational import constant, total, where

COLUMNS = ["date", "user_key", "session_key", "offset"]
_USER = {"date": pa.date32(), "user_key": pa.string(), "searches": pa.int64()}
_USERS = Route("users", pa.schema(_USER), "user_key")
_BUSY = Route("busy", pa.schema(_USER))
_SIZES = Route("sizes", pa.schema({"date": "date32", "searches": "int64", "users": "int64"}))
_PAGED = Route("paged", pa.schema({"offset": pa.int32()}))


@dataclass(frozen=True)
class Users:
    """What the first look found."""

    robots: pa.Table
    """`date, user_key` of each user, or else session, that is no person."""
    turn_pages: bool

    @classmethod
    def of(cls, flow: Flow, pages: Any, most_searches: int) -> "Users":
        """Read the `COLUMNS` of pages. A robot also has five times the 90th percentile."""
        found = flow.read(pages, _count).then(partial(_size_up, most_searches)).collect()
        robots = [_BUSY.schema.empty_table()]
        for day in pc.unique(found[_BUSY]["date"]).to_pylist():
            usual = _percentile(where(found[_SIZES], date=day), 0.9)
            robots.append(where(found[_BUSY], date=day).filter(pc.field("searches") > 5 * usual))
        return cls(pa.concat_tables(robots).select(["date", "user_key"]), len(found[_PAGED]) > 0)


def _count(pages: pa.Table) -> Sent:
    later = pc.greater(pages["offset"], 0)
    yield _PAGED, pages.select(["offset"]).filter(later)[:1]
    who = pc.if_else(later, None, pc.coalesce(pages["user_key"], pages["session_key"]))
    users = pa.table({"date": pages["date"], "user_key": who}).drop_null()
    yield _USERS, total(constant(users, "searches", 1), ["date", "user_key"])


def _size_up(most_searches: int, part: Part) -> Sent:
    users = total(part[_USERS], ["date", "user_key"])
    yield _BUSY, users.filter(pc.field("searches") > most_searches)
    yield _SIZES, total(constant(users.drop_columns("user_key"), "users", 1), ["date", "searches"])


def _percentile(sizes: pa.Table, share: float) -> float:
    """Return what `np.quantile` gives for each user's searches, from the users per number."""
    sizes = sizes.sort_by("searches")
    ends = np.cumsum(sizes["users"])
    place = share * (ends[-1] - 1)
    around = ends.searchsorted([np.floor(place), np.ceil(place)], "right")
    return float(np.quantile(sizes["searches"].to_numpy()[around], place % 1))

"""Timestamps, as logs and spreadsheets spell them."""

from datetime import UTC, datetime
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from searchjury.formats.records import ReadOptions, Records, marks
from searchjury.formats.values import text
from searchjury.sql import compute

_MOMENT = pa.timestamp("us", "UTC")
_EARLIEST, _LATEST = datetime(1990, 1, 1, tzinfo=UTC), datetime(2200, 1, 1, tzinfo=UTC)

# Seconds, or their thousandths, millionths or billionths: only one gives a plausible year.
_EPOCH = r"""
    CASE WHEN regexp_full_match(t, '\d{9,19}([.,]\d+)?') THEN make_timestamptz((
        replace(t, ',', '.')::DOUBLE * CASE
            WHEN regexp_matches(t, '^\d{18}') THEN 0.001
            WHEN regexp_matches(t, '^\d{15}') THEN 1
            WHEN regexp_matches(t, '^\d{12}') THEN 1000
            ELSE 1000000 END
    )::BIGINT) END
"""
_LOOSE_ISO = r"regexp_replace(replace(upper(t), ',', '.'), ' ([+-][\d:]+|Z)$', '\1')"
_CLOCKS = ("%H:%M:%S", "%H:%M:%S.%n", "%H:%M", "%I:%M:%S %p", "%I:%M %p")
_DAYS = ("%Y-%m-%d", "%d.%m.%Y", "%d-%b-%Y", "%d %b %Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y")
_ZONED = ["%d/%b/%Y:%H:%M:%S %z", "%a, %d %b %Y %H:%M:%S %z", "%a, %d %b %Y %H:%M:%S %Z"]
_FORMATTED = "try_strptime(t, $formats)"


def _with_clock(*days: str) -> dict[str, list[str]]:
    return {"formats": [f"{day} {clock}" for day in days for clock in _CLOCKS]}


def moment(records: Records, field: str, options: ReadOptions) -> pa.Array:
    """Return a required time. One without an offset is in the settings' time zone."""
    unread = text(records, field, required=True)

    def parse(expression: str, parameters: dict[str, Any] | None = None) -> pa.Array:
        expression = f"try_cast({expression} AS TIMESTAMPTZ)"
        found = compute(expression, parameters=parameters, zone=options.timezone, t=unread)
        found = found.cast(_MOMENT)
        plausible = pc.and_(pc.greater_equal(found, _EARLIEST), pc.less(found, _LATEST))
        return pc.if_else(plausible, found, None)

    attempts = [
        *([(_FORMATTED, {"formats": [options.time_format]})] if options.time_format else []),
        ("t", None),
        (_EPOCH, None),
        (_LOOSE_ISO, None),
        (_FORMATTED, _with_clock(*_DAYS)),
        (_FORMATTED, {"formats": _ZONED}),
    ]
    times = pa.nulls(len(records), _MOMENT)
    for expression, parameters in attempts:
        times = pc.coalesce(times, parse(expression, parameters))
        pending = marks(times.is_null()) & records.alive
        if not pending.any():
            return times
        unread = pc.if_else(pending, unread, None)
    day_first = parse(_FORMATTED, _with_clock("%d/%m/%Y"))
    month_first = parse(_FORMATTED, _with_clock("%m/%d/%Y"))
    reason = "may have the day or the month first; write it as ISO, or set input.time_format"
    records.reject(pc.not_equal(day_first, month_first), field, reason)
    times = pc.coalesce(times, day_first, month_first)
    records.reject(times.is_null(), field, "is not an ISO or epoch time since 1990")
    return times

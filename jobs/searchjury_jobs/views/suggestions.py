"""Suggestions for one keyword or several, read from a warehouse.

Arrow imports pandas, which takes longer than a look-up, as soon as it converts a Python value or
is asked for `to_numpy`. Only the last resort, cutting up an unknown word, does either.
"""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from searchjury.arrays import whole
from searchjury.keywords import roc
from searchjury.keywords.options import Options
from searchjury.keywords.rules import Rules
from searchjury.text import fold
from searchjury_jobs.store.warehouse import Warehouse
from searchjury_jobs.tables.base import TEXTS, Table
from searchjury_jobs.tables.keywords import (
    KEYWORD_HITS,
    KEYWORD_RECORDS,
    KEYWORD_ROC,
    KEYWORD_SOURCES,
    RELATED_KEYWORDS,
)

COLUMNS = ("rank", "related", "narrowed_hits", "widened_hits", "support", "lift")


@dataclass(frozen=True)
class Answer:
    """How many of a source's records hold all the keywords, and what to suggest."""

    source: str
    keywords: list[str]
    hits: int | None
    """None where the count is under the source's floor."""
    suggestions: list[dict[str, Any]]


@dataclass(frozen=True)
class MinedSource:
    """One source's tables on one night."""

    warehouse: Warehouse
    day: date
    name: str
    records: int
    options: Options

    def answer(self, keywords: list[str]) -> Answer | None:
        """Answer for these folded keywords, or return None if the source lacks one."""
        keywords = list(dict.fromkeys(keywords))
        known = self._read(KEYWORD_HITS, keyword=keywords)
        if not keywords or len(known) < len(keywords):
            return None
        if len(keywords) > 1:
            return self._mine_together(keywords, whole(known["keyword"]))
        rows = self._read(RELATED_KEYWORDS, keyword=keywords).select(COLUMNS).sort_by("rank")
        return Answer(self.name, keywords, known["hits"][0].as_py(), rows.to_pylist())

    def _mine_together(self, keywords: list[str], wanted: pa.Array) -> Answer:
        """Treat the records that hold all the keywords as one keyword's, in the same band."""
        matching = self._records_with(keywords)
        size = len(matching)
        if size < self.options.min_together:
            return Answer(self.name, keywords, size if self.options.min_together == 1 else None, [])
        vocabulary = self._read(KEYWORD_HITS).sort_by(
            [("hits", "descending"), ("keyword", "ascending")]
        )
        others = pc.list_flatten(matching)
        others = others.filter(pc.invert(pc.is_in(others, wanted)))
        places = _numbers(pc.index_in(others, vocabulary["keyword"]).drop_null())
        related, together = np.unique(places, return_counts=True)
        hits, related_hits = np.full(len(related), size), _numbers(vocabulary["hits"])[related]
        rules = Rules(np.zeros_like(related), related, together, hits, related_hits, self.records)
        curves = self._read(KEYWORD_ROC)
        minsups = roc.thresholds(curves, hits) if len(curves) else roc.ALL_NEG
        best, ranks = rules.suggestions(minsups, self.options)
        names = np.array([vocabulary["keyword"][n].as_py() for n in best.related], dtype=object)
        columns = ranks, names, best.together, best.widened_hits, best.support, best.lift
        rows = zip(*(column.tolist() for column in columns), strict=True)
        return Answer(self.name, keywords, size, [dict(zip(COLUMNS, r, strict=True)) for r in rows])

    def _records_with(self, keywords: list[str]) -> pa.ChunkedArray:
        # As hexadecimal bytes, no keyword can be read as SQL.
        tests = [f"array_has(keywords, X'{word.encode().hex()}'::TEXT)" for word in keywords]
        tests += [f"date = '{self.day}'", f"source = '{self.name}'"]
        sql = f"SELECT keywords FROM {KEYWORD_RECORDS.name} WHERE {' AND '.join(tests)}"
        return self.warehouse.query(sql, KEYWORD_RECORDS).read_all()["keywords"].cast(TEXTS)

    def _read(self, table: Table, **where: Any) -> pa.Table:
        return self.warehouse.read(
            table, [self.day], table.schema.names, {"source": self.name} | where
        )


def mined_sources(warehouse: Warehouse, day: date) -> list[MinedSource]:
    """Return the sources that were mined that night, by name."""
    return [
        MinedSource(
            warehouse, day, row["source"], row["records"], Options(**json.loads(row["options"]))
        )
        for row in warehouse.read(KEYWORD_SOURCES, [day]).sort_by("source").to_pylist()
    ]


def look_up(sources: Sequence[MinedSource], words: Sequence[str]) -> list[Answer]:
    """Return the sources' answers for the first reading of the words that any of them knows."""
    for keywords in _readings([fold(word.encode(errors="replace").decode()) for word in words]):
        if answers := [answer for source in sources if (answer := source.answer(keywords))]:
            return answers
    return []


def _readings(words: list[str]) -> Iterator[list[str]]:
    """Yield the words as keywords, then as one keyword, then as a text's terms."""
    yield words
    phrase = " ".join(words)
    if len(words) > 1:
        yield [phrase]
    from searchjury.keywords.records import FUNCTION_WORDS, text_keywords

    if phrase.isascii() and phrase.replace(" ", "").isalnum():
        yield [word for word in phrase.split() if word not in FUNCTION_WORDS.split()]
    else:
        yield text_keywords(pa.array([phrase]))[0].as_py()


def _numbers(column: pa.Array | pa.ChunkedArray) -> np.ndarray:
    return np.from_dlpack(whole(column).cast(pa.int64()))

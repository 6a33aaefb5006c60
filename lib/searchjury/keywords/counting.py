"""Counts of keywords and of their pairs, over records in an Arrow table or a Spark frame.

There is no join. A batch of records is a sparse matrix X, and its pairs are XᵀX, so a keyword in
half of all records sends one row of counts per batch, like any other.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from searchjury import frames
from searchjury.arrays import Ints, flatten, offsets_of, owners, whole
from searchjury.keywords.rules import Rules
from searchjury.lists import slices
from searchjury.relational import Frame, gather, total

# The pairs of about this many occurrences are summed at a time.
_SHARD_PAIRS = 1 << 21
_COUNTS = pa.schema({"keyword": pa.string(), "hits": pa.int64(), "pairs": pa.int64()})
_PARTS = pa.schema({"shard": pa.int32(), "part": pa.binary()})


@dataclass(frozen=True)
class Vocabulary:
    """The keywords that are mined, numbered by falling hits and then by their text."""

    keywords: pa.Array
    hits: Ints
    pairs: Ints
    """For each keyword, the summed lengths of its records: the work of counting its pairs."""
    records: int

    def with_hits(self, least: int) -> "Vocabulary":
        """Return the keywords with at least so many hits, which keep their numbers."""
        size = np.count_nonzero(self.hits >= least)
        return Vocabulary(self.keywords[:size], self.hits[:size], self.pairs[:size], self.records)

    def matrix(self, records: pa.Table) -> sparse.csr_array:
        """Return a row of 0 and 1 for each record, with a column for each keyword."""
        words, offsets = flatten(records["keywords"])
        columns = pc.index_in(words, self.keywords).fill_null(-1).to_numpy()
        known = columns >= 0
        starts = offsets_of(known)[offsets].astype(np.int32)
        ones = np.ones(starts[-1], dtype=np.int32)
        return sparse.csr_array((ones, columns[known], starts), (len(records), len(self.hits)))

    def rules(self, keywords: Ints, counts: sparse.csr_array, min_together: int) -> Rules:
        """Return the rules in these keywords' rows of XᵀX."""
        places = np.flatnonzero(counts.data >= min_together)
        keyword = keywords[owners(counts.indptr)[places]]
        related, together = (a[places].astype(np.int64) for a in (counts.indices, counts.data))
        hits = self.hits
        rules = Rules(keyword, related, together, hits[keyword], hits[related], self.records)
        return rules[keyword != related]


def count_keywords(records: Frame, limit: int) -> Vocabulary:
    """Return the `limit` most frequent keywords."""
    totals = total(frames.apply(_count_batch, records, _COUNTS), ["keyword"])
    if frames.is_spark(totals):
        totals = totals.orderBy(totals.hits.desc(), totals.keyword).limit(limit + 1).toArrow()
    totals = totals.sort_by([("hits", "descending"), ("keyword", "ascending")])
    size, kept = sum(totals["hits"][:1].to_pylist()), totals[1 : limit + 1]
    keywords = whole(kept["keyword"].cast(pa.string()))
    return Vocabulary(keywords, kept["hits"].to_numpy(), kept["pairs"].to_numpy(), size)


def apply_to_rules(
    kernel: Callable[[Rules], pa.Table],
    schema: pa.Schema,
    records: Frame,
    vocabulary: Vocabulary,
    keywords: Ints,
    min_together: int = 1,
) -> Frame:
    """Count these keywords' pairs, and run the kernel on batches of whole keywords' rules."""
    ranges = slices(offsets_of(vocabulary.pairs[keywords]), _SHARD_PAIRS)

    def finish(shard: int, counts: sparse.csr_array) -> pa.Table:
        rules = vocabulary.rules(keywords[slice(*ranges[shard])], counts, min_together)
        return kernel(rules).cast(schema)

    def in_process(batch: pa.Table) -> pa.Table:
        matrix = vocabulary.matrix(batch)
        holders = matrix.T.tocsr()[keywords]
        shards = [finish(n, holders[start:end] @ matrix) for n, (start, end) in enumerate(ranges)]
        return pa.concat_tables([schema.empty_table(), *shards])

    def multiply(batch: pa.Table) -> pa.Table:
        matrix = vocabulary.matrix(batch)
        counts = matrix.T.tocsr()[keywords] @ matrix
        parts = [_pack(counts, start, end) for start, end in ranges]
        return pa.table({"shard": range(len(parts)), "part": parts})

    def add_up(shards: pa.Table) -> pa.Table:
        return pa.concat_tables(
            finish(shard, _sum_parts([row["part"].as_py() for row in rows], len(vocabulary.hits)))
            for shard, rows in zip(shards["shard"].to_pylist(), shards["rows"], strict=True)
        )

    if not frames.is_spark(records):
        return frames.apply(in_process, records, schema)
    return frames.apply(add_up, gather(frames.apply(multiply, records, _PARTS), ["shard"]), schema)


def _count_batch(records: pa.Table) -> pa.Table:
    """Count each keyword. The empty keyword counts the records, and so sorts first."""
    words, offsets = flatten(records["keywords"])
    encoded, lengths = words.dictionary_encode(), np.diff(offsets)
    codes = encoded.indices.to_numpy()
    return pa.table(
        {
            "keyword": pa.concat_arrays([encoded.dictionary, pa.array([""], words.type)]),
            "hits": np.append(np.bincount(codes), len(records)),
            "pairs": np.append(np.bincount(codes, np.repeat(lengths, lengths)), 0),
        }
    )


def _pack(counts: sparse.csr_array, start: int, end: int) -> bytes:
    """Return some rows as bytes, which Spark moves several times as fast as arrays."""
    starts = counts.indptr[start : end + 1]
    values = slice(starts[0], starts[-1])
    pieces = [[len(starts)], starts - starts[0], counts.indices[values], counts.data[values]]
    return np.concatenate(pieces, dtype=np.int32).tobytes()


def _unpack(part: bytes, width: int) -> sparse.csr_array:
    numbers = np.frombuffer(part, dtype=np.int32)
    starts, values = np.split(numbers[1:], numbers[:1])
    columns, counts = np.split(values, 2)
    return sparse.csr_array((counts, columns, starts), (len(starts) - 1, width))


def _sum_parts(parts: list[bytes], width: int) -> sparse.csr_array:
    """Add the packed matrices. One product with [I I ... I] takes linear time; a loop would not."""
    matrices = [_unpack(part, width) for part in parts]
    identity = sparse.eye_array(matrices[0].shape[0], dtype=np.int32, format="csr")
    return sparse.hstack([identity] * len(matrices)) @ sparse.vstack(matrices)

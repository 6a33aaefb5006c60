"""Cosine, BM25 and Boolean similarity of each query to its pooled results, on Arrow or Spark."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa

from searchjury.arrays import Floats, Ints, encode, flatten, offsets_of, owners, ranks
from searchjury.frames import apply
from searchjury.lists import rank_results
from searchjury.relational import Frame, collect, join, per_key, total, union
from searchjury.signals.queries import QUERY_TERMS, query_terms

RANKINGS = pa.schema(
    {
        "signal": pa.string(),
        "query_id": pa.string(),
        "doc_ids": pa.list_(pa.string()),
        "scores": pa.list_(pa.float64()),
    }
)
_POSTINGS = pa.schema(
    {"doc_id": pa.string(), "term": pa.string(), "count": pa.int64(), "length": pa.int64()}
)
_WEIGHED = pa.schema(
    [*_POSTINGS, ("weight", pa.float64()), ("top", pa.bool_()), ("tops", pa.int64())]
)
_FREQUENCIES = pa.schema({"term": pa.string(), "documents": pa.int64()})
_SIZE = pa.schema({"all": pa.string(), "documents": pa.int64(), "length": pa.int64()})


@dataclass(frozen=True)
class Similarity:
    """The parameters of the three similarities."""

    k1: float = 1.2
    b: float = 0.75
    top_terms: int = 10


def rank_by_text(
    documents: Frame, queries: Frame, pools: Frame, how: Similarity, keep: Callable[[Frame], Frame]
) -> Frame:
    """Return `RANKINGS` of the pooled documents that score above 0.

    Takes documents (doc_id, terms, length), queries (query_id, query) and pools (query_id, doc_id).
    `keep` computes a frame once, for several uses.
    """
    sizes = collect(total(apply(_size, documents.select(["length"]), _SIZE), ["all"]))
    count, length = (sum(sizes[name].to_pylist()) for name in ("documents", "length"))
    frequencies = keep(
        total(apply(_frequencies, documents.select(["terms"]), _FREQUENCIES), ["term"])
    )
    pooled = join(documents.select(["doc_id", "terms", "length"]), pools, ["doc_id"], "left_semi")
    postings = join(apply(_postings, pooled, _POSTINGS), frequencies, ["term"])
    weighed = per_key(partial(_weigh, count=count, how=how), postings, "doc_id", _WEIGHED)
    asked = keep(
        join(apply(query_terms, queries, QUERY_TERMS), frequencies, ["term"], "left_outer")
    )
    matches = join(join(asked, pools, ["query_id"]), weighed, ["doc_id", "term"])
    score = partial(_score, count=count, mean_length=length / max(count, 1), how=how)
    return per_key(score, union([matches, asked]), "query_id", RANKINGS)


def ranked(signal: str, results: pa.Table) -> pa.Table:
    """Return `RANKINGS` from query_id, doc_id and score. Scores equal to 12 digits are tied."""
    mantissa, exponent = np.frexp(results["score"].to_numpy())
    rounded = pa.array(np.ldexp(mantissa.round(12), exponent))
    results = results.select(["query_id", "doc_id"]).append_column("score", rounded)
    lists = rank_results(results, ["query_id"])
    return lists.append_column("signal", pa.repeat(signal, len(lists))).select(RANKINGS.names)


def _size(documents: pa.Table) -> pa.Table:
    lengths = documents["length"].to_numpy()
    return pa.table([[""], [np.count_nonzero(lengths)], [lengths.sum()]], schema=_SIZE)


def _frequencies(documents: pa.Table) -> pa.Table:
    counts = flatten(documents["terms"])[0].field("term").value_counts()
    return pa.table(counts.flatten(), _FREQUENCIES.names)


def _postings(documents: pa.Table) -> pa.Table:
    counted, offsets = flatten(documents["terms"])
    own = documents.select(["doc_id", "length"]).take(owners(offsets))
    return pa.table([own["doc_id"], *counted.flatten(), own["length"]], _POSTINGS.names)


def _tf_idf(counts: Ints, frequencies: Floats, documents: int) -> Floats:
    return (1 + np.log(counts)) * np.log((documents + 1) / frequencies)


def _weigh(postings: pa.Table, count: int, how: Similarity) -> pa.Table:
    """Scale each document's tf·idf vector to length 1, and mark its top terms."""
    postings = postings.sort_by("term")
    document = encode(postings["doc_id"])[0]
    weight = _tf_idf(postings["count"].to_numpy(), postings["documents"].to_numpy(), count)
    distinct = np.bincount(document)
    top = np.zeros(len(weight), dtype=bool)
    top[np.lexsort((-weight, document))] = ranks(offsets_of(distinct)) <= how.top_terms
    weight /= np.sqrt(np.bincount(document, weight**2))[document]
    tops = np.minimum(distinct, how.top_terms)[document]
    return pa.table([*postings.select(_POSTINGS.names).columns, weight, top, tops], _WEIGHED.names)


def _score(rows: pa.Table, count: int, mean_length: float, how: Similarity) -> pa.Table:
    """Takes a row per query term, with no document, and a row per match of a term in a document."""
    of = {name: rows[name].to_numpy() for name in ("repeats", "required", "forbidden", "documents")}
    of |= {name: rows[name].fill_null(0).to_numpy() for name in ("count", "length", "weight")}
    query, matched = encode(rows["query_id"])[0], np.asarray(rows["doc_id"].is_valid())
    pair = encode(pa.array(query * len(rows) + encode(rows["doc_id"])[0]))[0]
    first = np.unique(pair, return_index=True)[1]
    sought = (of["required"] != 0) & ~np.isnan(of["documents"])

    asked = np.where(sought, _tf_idf(of["repeats"], of["documents"], count), 0)
    norms = np.sqrt(np.bincount(query, asked**2 * ~matched))[query[first]]
    cosine = np.bincount(pair, asked * of["weight"]) / np.where(norms, norms, 1)

    idf = np.where(sought, np.log((count + 1) / (of["documents"] + 0.5)), 0)
    damping = how.k1 * (1 - how.b + how.b * of["length"] / (mean_length or 1))
    saturated = of["count"] * (how.k1 + 1) / (of["count"] + damping).clip(min=1)
    bm25 = np.bincount(pair, of["repeats"] * idf * saturated)

    top, tops = (
        np.asarray(rows["top"].fill_null(False)),
        rows["tops"].fill_null(0).to_numpy()[first],
    )
    clauses, boolean = rows["clauses"].to_numpy()[first], np.zeros(len(first))
    for clause in range(clauses.max()):
        required, forbidden = of["required"] >> clause & 1, of["forbidden"] >> clause & 1
        shared = np.bincount(pair, required * top)
        missing = np.bincount(query, required * ~matched)[query[first]] - shared
        fits = (shared > 0) & (np.bincount(pair, forbidden) == 0)
        boolean += fits / (2.0 ** (tops - shared) + 2.0 ** missing.clip(max=1000) - 1) / clauses

    pairs = rows.select(["query_id", "doc_id"]).take(first)
    return pa.concat_tables(
        ranked(name, pairs.append_column("score", pa.array(scores)).filter(scores > 0))
        for name, scores in {"cosine": cosine, "bm25": bm25, "boolean": boolean}.items()
    )

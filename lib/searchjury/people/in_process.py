"""The steps of the people job over Arrow tables, and `group_citations`, which runs them."""

from collections.abc import Iterator, Sequence
from itertools import combinations_with_replacement, pairwise
from typing import Any
from zlib import crc32

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from searchjury import frames
from searchjury.arrays import Ints, nest, offsets_of, ranks
from searchjury.errors import InputError, unknown
from searchjury.lists import group_rows, slices
from searchjury.people import METHODS, pairs
from searchjury.people.cells import BLOCK_CITATIONS, MAX_CITATIONS, score_cells
from searchjury.people.evidence import FIELDS, read_pages
from searchjury.people.groups import group_names
from searchjury.people.model import Model
from searchjury.people.names import name_key
from searchjury.people.rarity import FULL_NAME
from searchjury.people.training import SAMPLE_CITATIONS, SAMPLE_QUERIES, choose_model
from searchjury.relational import collect, scatter

_KEYS = ["query_id", "doc_id"]
_BATCH_ROWS = 4_000


def group_citations(
    citations: Any,
    name: str | None = None,
    *,
    method: str = "learned",
    labels: Any = None,
    return_pairs: bool = False,
) -> Any:
    """Group the results of person-name queries by person, in this process.

    `citations` has `doc_id` and any of `url`, `title`, `snippet`, `text`, `html` and `links`. Give
    the `name`, or for several names a column `query` or `query_id`. `labels` has `doc_id`,
    `person` and, for several names, `query_id`.

    Returns `query_id`, `doc_id`, `person_id` and `label` in the order and kind of frame given;
    with `return_pairs`, also the strongest pairs with their confidences and evidence.
    """
    if method not in METHODS:
        raise unknown("method", method, METHODS)
    rows = read_citations(citations, name, labels)
    groups, chosen = group(rows, choose_model(sample(rows), method).model)
    in_order = frames.like(citations, groups.take(_places(rows, groups)))
    return (in_order, frames.like(citations, chosen)) if return_pairs else in_order


def read_citations(citations: Any, name: str | None = None, labels: Any = None) -> pa.Table:
    """Return one row for each query and document, with its evidence and its `persons`."""
    given = _columns(citations, "citations", ["doc_id"], ["query_id", "query", *FIELDS])
    if len(given) and not name and not {"query", "query_id"} & set(given.column_names):
        raise InputError("give the person's name, or citations with a column query or query_id")
    columns = dict(zip(given.column_names, given.columns, strict=True))
    texts = [columns[key] for key in ("query", "query_id") if key in columns]
    query = pa.repeat(name or "", len(given)) if name or not texts else pc.coalesce(*texts)
    columns["query_id"] = pc.coalesce(columns.get("query_id", query), query)
    if columns["query_id"].null_count:
        raise InputError("a citation has neither a query nor a query_id")
    columns["name"] = pa.array(map(name_key, query.to_pylist()), pa.string())
    rows = pa.table(columns)
    rows = rows.take(np.unique(_places(rows, rows)))
    sizes = rows["query_id"].value_counts().field("counts").to_numpy()
    if sizes.max(initial=0) > MAX_CITATIONS:
        raise InputError(f"a name has {sizes.max():,} citations; the most is {MAX_CITATIONS:,}")

    persons: dict[tuple[str | None, str], list[str]] = {}
    if labels is not None:
        needed = ["doc_id", "person", *(["query_id"] if len(sizes) > 1 else [])]
        for label in _columns(labels, "labels", needed, ["query_id"]).to_pylist():
            persons.setdefault((label.get("query_id"), label["doc_id"]), []).append(label["person"])
    keys = zip(*rows.select(_KEYS).to_pydict().values(), strict=True)
    own = [persons.get((query_id, doc)) or persons.get((None, doc)) for query_id, doc in keys]
    rows = rows.append_column("persons", pa.array(own, pa.list_(pa.string())))
    # The hashes of phones and emails never leave this process, so they need no secret.
    return read_pages(rows.append_column("earlier_id", pa.nulls(len(rows), pa.string())), b"")


def sample(citations: pa.Table) -> pa.Table:
    """Return the rows that models learn from: labelled ones first, then those of larger names."""
    labelled = citations["persons"].is_valid()
    keys = citations.select(_KEYS).append_column("labelled", labelled)
    queries = keys.group_by("query_id").aggregate([("labelled", "any"), ([], "count_all")])
    ranked = sorted(
        (not has_labels, -min(size, FULL_NAME), crc32(query_id.encode()), query_id)
        for query_id, has_labels, size in zip(*queries.to_pydict().values(), strict=True)
    )
    chosen: dict[str, list[tuple]] = {query[-1]: [] for query in ranked[:SAMPLE_QUERIES]}
    for row, (query_id, doc_id, has) in enumerate(zip(*keys.to_pydict().values(), strict=True)):
        if query_id in chosen:
            chosen[query_id].append((not has, crc32(doc_id.encode()), doc_id, row))
    rows = [key[-1] for own in chosen.values() for key in sorted(own)[:SAMPLE_CITATIONS]]
    return citations.take(pa.array(rows, pa.int64()))


def group(
    citations: pa.Table, model: Model, block_citations: int = BLOCK_CITATIONS
) -> tuple[pa.Table, pa.Table]:
    """Return the groups and the stored pairs of citations as `read_citations` gives them."""
    citations = citations.sort_by([(key, "ascending") for key in _KEYS])
    offsets, _ = group_rows(citations, ["query_id"])
    citations = citations.append_column("number", pa.array(ranks(offsets) - 1))
    edges: dict[str, list[bytes]] = {}
    for cells in _cells(citations, offsets, block_citations):
        for query_id, packed in zip(*score_cells(cells, model).to_pydict().values(), strict=True):
            edges.setdefault(query_id, []).append(packed)
    fields = citations.select(
        ["number", "doc_id", "marks", "mark_values", "earlier_id"]
    ).to_struct_array()
    names = citations.select(["query_id", "name"]).take(offsets[:-1])
    names = names.append_column("citations", nest(fields, offsets))
    names = names.append_column("edges", pa.array(edges.values(), pa.list_(pa.binary())))
    grouped = group_names(names, model)

    chosen = _unnest(grouped, "pairs")
    a, b = (
        _places(chosen.select(["query_id", f"doc_{end}"]).rename_columns(_KEYS), citations)
        for end in "ab"
    )
    described = [pairs.SCHEMA.empty_table()]
    for start in range(0, len(chosen), _BATCH_ROWS):
        part = slice(start, start + _BATCH_ROWS)
        columns = {key: chosen[key][part] for key in chosen.column_names}
        columns |= {
            "name": citations["name"].take(a[part]),
            "items_a": citations["items"].take(a[part]),
            "values_a": citations["values"].take(a[part]),
            "items_b": citations["items"].take(b[part]),
        }
        described.append(pairs.describe_pairs(pa.table(columns), model))
    return _unnest(grouped, "groups"), pa.concat_tables(described)


def _cells(citations: pa.Table, offsets: Ints, block_citations: int) -> Iterator[pa.Table]:
    """Yield the cells of all names, a few at a time."""
    sides, counts = [], []
    for start, end in pairwise(offsets):
        blocks = -((start - end) // block_citations)
        dealt = [np.arange(start + block, end, blocks) for block in range(blocks)]
        for left, right in combinations_with_replacement(dealt, 2):
            sides.append((left, right[:0] if left is right else right))
            counts.append(blocks)
    fields = citations.select(["number", "items"]).to_struct_array()
    sizes = np.array([len(left) + len(right) for left, right in sides])
    for first, last in slices(offsets_of(sizes), _BATCH_ROWS):
        cells = citations.select(["query_id", "name"]).take([s[0][0] for s in sides[first:last]])
        for key, rows in zip(("left", "right"), zip(*sides[first:last], strict=True), strict=True):
            lengths = np.array([len(block) for block in rows])
            cells = cells.append_column(
                key, nest(fields.take(np.concatenate(rows)), offsets_of(lengths))
            )
        yield cells.append_column("blocks", pa.array(counts[first:last]))


def _unnest(names: pa.Table, column: str) -> pa.Table:
    return scatter(names.rename_columns({column: "rows"}), ["query_id"]).drop_columns("group")


def _places(wanted: pa.Table, rows: pa.Table) -> Ints:
    """Return the first of the rows that has each wanted query and document."""

    def keys(table: pa.Table) -> pa.Array:
        return pc.binary_join_element_wise(table["query_id"], table["doc_id"], "\0")

    return pc.index_in(keys(wanted), keys(rows)).to_numpy()


def _columns(data: Any, what: str, required: Sequence[str], optional: Sequence[str]) -> pa.Table:
    """Return these columns of a caller's frame, as text."""
    if isinstance(data, list) and not data:
        data = {name: [] for name in required}
    table = frames.to_arrow(collect(data))
    for name in required:
        if name not in table.column_names or table[name].null_count:
            raise InputError(f"every row of the {what} needs a {name}")
    names = [name for name in dict.fromkeys([*required, *optional]) if name in table.column_names]
    types = [pa.list_(pa.string()) if name == "links" else pa.string() for name in names]
    try:
        return table.select(names).cast(pa.schema(zip(names, types, strict=True)))
    except pa.ArrowException as error:
        raise InputError(f"the {what} must be text, and links lists of text: {error}") from error

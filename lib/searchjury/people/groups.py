"""The last step for a name: its groups, their ids and labels, and the pairs worth storing."""

from collections import Counter
from hashlib import sha256
from typing import Any

import numpy as np
import pyarrow as pa

from searchjury.people.cells import members
from searchjury.people.items import Items
from searchjury.people.labels import label_groups
from searchjury.people.linkage import EDGE, link, stored
from searchjury.people.model import Model


def _list_of(*names: str) -> pa.DataType:
    return pa.list_(pa.struct([(name, pa.string()) for name in names]))


SCHEMA = pa.schema(
    [
        ("query_id", pa.string()),
        ("groups", _list_of("doc_id", "person_id", "label")),
        ("pairs", _list_of("doc_a", "doc_b")),
    ]
)


def group_names(names: pa.Table, model: Model) -> pa.Table:
    """Turn one row for each query into SCHEMA.

    A row has `query_id`, `name`, `edges` (what each of its cells gave) and `citations`, a list of
    `number`, `doc_id`, `marks` and `earlier_id`, the person that the citation last belonged to.
    """
    citations, offsets = members(names, "citations")
    marks = Items.of(citations, "marks")
    rarities = model.background.rarities(marks)
    mark_offsets = np.searchsorted(marks.citations, offsets)
    rows = []
    for row, (query_id, packed) in enumerate(
        zip(*names.select(["query_id", "edges"]), strict=True)
    ):
        own = citations[offsets[row] : offsets[row + 1]].to_pydict()
        its = slice(*mark_offsets[row : row + 2])
        items = marks.vocabulary.take(marks.codes[its]).to_pylist()
        by_item = dict(zip(items, rarities[its].tolist(), strict=True))
        rows.append(_group(query_id.as_py(), own, packed.as_py(), by_item, model))
    return pa.Table.from_pylist(rows, SCHEMA)


def _group(
    query_id: str,
    citations: dict[str, list[Any]],
    cells: list[bytes],
    rarities: dict[str, float],
    model: Model,
) -> dict[str, Any]:
    doc_ids, edges = citations["doc_id"], np.frombuffer(b"".join(cells), EDGE)
    edges = edges[np.lexsort((edges["b"], edges["a"]))]
    numbers, joins = link(len(doc_ids), edges, model, whole=len(cells) == 1)
    groups = numbers.tolist()
    ids = person_ids(query_id, doc_ids, groups, citations["earlier_id"])
    marks: list[list[str]] = [lines.split("\n") if lines else [] for lines in citations["marks"]]
    labels = label_groups(groups, marks, rarities)
    return {
        "query_id": query_id,
        "groups": [(doc_id, ids[g], labels[g]) for doc_id, g in zip(doc_ids, groups, strict=True)],
        "pairs": [(doc_ids[a], doc_ids[b]) for a, b in zip(*stored(edges, joins), strict=True)],
    }


def person_ids(
    query_id: str, doc_ids: list[str], groups: list[int], earlier_ids: list[str | None]
) -> dict[int, str]:
    """Return each group's id: an earlier id goes to the group with most of its pages.

    Any other group gets a hash of the query and its first document.
    """
    ids: dict[int, str] = {}
    taken = set()
    for (group, earlier), _ in Counter(zip(groups, earlier_ids, strict=True)).most_common():
        if earlier and group not in ids and earlier not in taken:
            ids[group] = earlier
            taken.add(earlier)
    taken.update(filter(None, earlier_ids))
    for doc_id, group in zip(doc_ids, groups, strict=True):
        candidate = f"{query_id}\n{doc_id}"
        while group not in ids:
            candidate = "p" + sha256(candidate.encode()).hexdigest()[:12]
            if candidate not in taken:
                ids[group] = candidate
    return ids

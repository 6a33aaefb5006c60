from datetime import date

import pyarrow as pa
import pytest

import searchjury
from people_support import groups_of, namesakes, true_groups
from searchjury.people import steps
from searchjury.people.api import read_citations
from searchjury.people.certainty import Certainty
from searchjury_jobs.night import Skip
from searchjury_jobs.people import JOB
from searchjury_jobs.tables.feedback import QUERY_TRAFFIC, RESULT_LISTS
from searchjury_jobs.tables.ingest import DOCUMENTS, PEOPLE, QUERIES
from searchjury_jobs.tables.models import MODEL_VALIDATION
from searchjury_jobs.tables.people import (
    CITATION_PAIRS,
    PAGE_EVIDENCE,
    PERSON_COVERAGE,
    PERSON_GROUPS,
)
from searchjury_jobs.views.explain_people import explain_groups

MARKED, LOGGED, PLACE, BRAND = "Zq Xv", "Kelly Flanagan", "Jane Hill", "Mary Smith"
PAGES = namesakes(MARKED, [4, 3, 1]) + namesakes(LOGGED, [3, 3], 1)
OTHERS = [
    {"query": PLACE, "doc_id": "place", "text": "Hotels near Jane Hill"},
    {"query": BRAND, "doc_id": "brand", "text": "Mary Smith shoes"},
]


def tables(pages):
    shown = {page["query"]: [] for page in pages}
    for page in pages:
        shown[page["query"]].append(page["doc_id"])
    lists = [("a", query, doc_ids, 3) for query, doc_ids in shown.items()]
    lists += [("a", MARKED, [], 1), ("b", MARKED, ["no page"], 1)]
    return {
        DOCUMENTS: [page | {"content_hash": page["text"]} for page in pages],
        QUERIES: [
            {"query_id": MARKED, "query": MARKED, "kind": "person"},
            {"query_id": BRAND, "query": BRAND, "kind": "brand"},
        ],
        QUERY_TRAFFIC: [{"query_id": query, "query": query.lower()} for query in shown],
        RESULT_LISTS: [
            dict(zip(["engine", "query_id", "doc_ids", "searches"], row, strict=True))
            for row in lists
        ],
        PEOPLE: [
            {"query_id": MARKED, "doc_id": page["doc_id"], "person": page["doc_id"].split("/")[1]}
            for page in pages
            if page["query"] == MARKED
        ],
    }


def rows(night, table):
    return sorted(night.read_small(table).to_pylist(), key=lambda row: str(list(row.values())[:3]))


def test_nights_of_people(run_job, monkeypatch):
    night = run_job(JOB, tables(PAGES + OTHERS), people={"first_page": 5})
    groups = rows(night, PERSON_GROUPS)
    assert groups_of(groups) == true_groups(PAGES) | {frozenset(["no page"])}
    covered = {
        (r["engine"], r["query_id"]): (r["people"], r["people_found"])
        for r in rows(night, PERSON_COVERAGE)
    }
    assert covered == {("a", MARKED): (2 * 3 / 4, 4), ("b", MARKED): (1, 4), ("a", LOGGED): (2, 2)}
    scores = {(r["method"], r["measure"]): r["value"] for r in rows(night, MODEL_VALIDATION)}
    assert scores["learned_shipped", "bcubed_f"] == scores["certainty", "bcubed_f"] == 1
    assert scores["certainty:links", "merge"] == 5 / 7
    written = str([night.read_small(table).to_pylist() for table in JOB.writes])
    assert "same phone" in written
    assert not any(secret in written for secret in ("555 01", "55501", "desk0"))

    # Another warehouse has another key, and here every step runs on Spark.
    spread = run_job(
        JOB, tables(PAGES + OTHERS), people={"first_page": 5}, spark={"small_on_driver": False}
    )
    for table in JOB.writes:
        assert rows(spread, table) == [pytest.approx(row, abs=1e-9) for row in rows(night, table)]

    warehouse, (a, b, c) = night.warehouse, (f"{LOGGED}/{end}" for end in ("0/0", "0/1", "1/0"))
    for table in (PERSON_GROUPS, CITATION_PAIRS):
        warehouse.commit(table, night.staged[table, "people"])
    assert explain_groups(warehouse, night.date, LOGGED).startswith("People: 2, in 6 results")
    together = explain_groups(warehouse, night.date, LOGGED, [a, b])
    assert "are together" in together and "same email; same phone" in together
    assert "are apart" in explain_groups(warehouse, night.date, LOGGED, [a, c])
    assert explain_groups(warehouse, night.date, PLACE) == ""

    # The next night, the pages that the ids were made from are gone, and one is new.
    monkeypatch.setattr(warehouse, "complete_nights", lambda: [night.date])
    cached = len(warehouse.read(PAGE_EVIDENCE))
    new = PAGES[1] | {"doc_id": f"{MARKED}/0/-1", "text": PAGES[1]["text"] + " Updated."}
    pages = [new, *(page for page in PAGES if not page["doc_id"].endswith("/0"))]
    later = run_job(JOB, tables(pages), day=date(2026, 1, 2), warehouse=warehouse)
    before = {row["doc_id"]: row["person_id"] for row in groups}
    before[new["doc_id"]] = before[PAGES[1]["doc_id"]]
    after = {row["doc_id"]: row["person_id"] for row in rows(later, PERSON_GROUPS)}
    assert len(after) == len(pages) + 1
    assert after.items() <= before.items()
    assert len(warehouse.read(PAGE_EVIDENCE)) == cached + 1


def test_tasks_that_share_a_names_cells_give_what_one_block_does():
    citations, model = steps.numbered(read_citations(PAGES)), Certainty()
    shares = [steps.score(citations, model, slice(n, None, 2), block_citations=3) for n in (1, 0)]
    found = steps.assemble(citations, pa.concat_tables([*shares[0], *shares[1]]), model)
    assert found == steps.group(read_citations(PAGES), model)


@pytest.mark.parametrize("query", ["red shoes", PLACE])
def test_a_night_without_a_person_is_skipped(run_job, query):
    given = tables([OTHERS[0] | {"query": query}]) | {QUERIES: []}
    with pytest.raises(Skip, match="no query"):
        run_job(JOB, given)


def test_a_spark_frame_comes_back_as_one(spark):
    groups = searchjury.group_citations(spark.createDataFrame(pa.Table.from_pylist(PAGES)))
    assert groups_of(groups.toArrow().to_pylist()) == true_groups(PAGES)

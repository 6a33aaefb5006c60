"""The figures of docs/people.md, from the folder that holds weps1 and session13.

Whole names are held out. Each method's parameters, threshold and stop lists come from the other
folds alone.
"""

import argparse
from collections import defaultdict
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from sklearn.cluster import AgglomerativeClustering
from sklearn.feature_extraction.text import TfidfVectorizer
from tabulate import tabulate

from searchjury.formats import read_folder
from searchjury.pages import parse_page
from searchjury.people import training
from searchjury.people.api import read_citations
from searchjury.people.items import ALL
from searchjury.people.rarity import Background
from searchjury.people.recognition import MIN_PERSONAL_SHARE, possible_names
from searchjury.people.refit import folder_citations
from searchjury.people.scores import score_groups
from searchjury.people.steps import group, sample

MEASURES = (
    "bcubed_f",
    "bcubed_precision",
    "bcubed_recall",
    "purity",
    "pairwise_f",
    "split",
    "merge",
)
DISTANCES = np.arange(0.7, 1, 0.01)


def scored(groups, persons):
    labelled = [place for place, own in enumerate(persons) if own]
    everyone = sorted({person for place in labelled for person in persons[place]})
    truth = np.array([[person in persons[place] for person in everyone] for place in labelled])
    return score_groups(np.asarray(groups)[labelled], truth)


def by_name(rows):
    rows = rows.sort_by("doc_id")
    return [rows.filter(pc.field("name") == name) for name in rows["name"].unique()]


def tfidf_scores(rows, texts):
    """Return a name's scores under average linkage of TF-IDF vectors, at each cutting distance."""
    vectors = TfidfVectorizer(stop_words="english", sublinear_tf=True).fit_transform(
        texts[doc_id] for doc_id in rows["doc_id"].to_pylist()
    )
    distances = 1 - (vectors @ vectors.T).toarray()
    linkage = {"n_clusters": None, "metric": "precomputed", "linkage": "average"}
    return [
        scored(
            AgglomerativeClustering(distance_threshold=cut, **linkage).fit_predict(distances),
            rows["persons"].to_pylist(),
        )
        for cut in DISTANCES
    ]


def grouping(folder):
    citations, labels = folder_citations(folder), read_folder(folder, "people")
    rows = read_citations(citations, labels=labels)
    listed = pc.field("query_id").isin(
        citations.filter(pc.field("snippet").is_valid())["query_id"].unique()
    )
    snippets = read_citations(
        citations.filter(listed).drop_columns(["html", "text"]), labels=labels
    )
    texts = {
        row["doc_id"]: " ".join(parse_page(row["html"] or "")[:2]) + (row["snippet"] or "")
        for row in citations.to_pylist()
    }
    tfidf = {own["name"][0]: tfidf_scores(own, texts) for own in by_name(rows)}

    results, confidences, matches = defaultdict(list), [], []
    for train, held_out in training.folds(rows):
        train = sample(train)
        background = Background.of(train)
        learned, counted = (
            fit(train, background) for fit in (training.fit_learned, training.fit_certainty)
        )
        grid = np.array([0.8, 0.85, 0.9, 0.93, 0.96, 0.98, 0.99])
        tuned = training.with_best_threshold(counted, training.labelled_names(train, counted), grid)
        own_snippets = snippets.filter(pc.field("name").isin(held_out["name"].unique()))
        for method, model, tested in [
            ("learned", learned, held_out),
            ("learned, each name alone", training.fit_learned(train, Background()), held_out),
            ("certainty", counted, held_out),
            ("certainty, threshold tuned", tuned, held_out),
            ("learned, snippets only", learned, own_snippets),
            ("certainty, snippets only", counted, own_snippets),
        ]:
            for own in by_name(tested):
                groups = group(own, model)[0]["person_id"].to_pylist()
                results[method].append(scored(groups, own["persons"].to_pylist()))
        totals = sum(np.array([s["bcubed_f"] for s in tfidf[n]]) for n in train["name"].unique())
        results["TF-IDF clustering"] += [
            tfidf[n][totals.argmax()] for n in held_out["name"].unique()
        ]
        pairs = training.labelled_pairs(training.labelled_names(held_out, learned))
        confidences.append(learned.confidences(ALL, pairs.overlaps))
        matches.append(pairs.same)

    means = [
        [m, len(r), *(np.mean([s[k] for s in r]) for k in MEASURES)] for m, r in results.items()
    ]
    print(tabulate(means, ["method", "names", *MEASURES], "github", floatfmt=".3f"), end="\n\n")
    confidences, matches = np.concatenate(confidences), np.concatenate(matches)
    bins = {near: matches[abs(confidences - near) <= 0.05] for near in (0.3, 0.5, 0.7, 0.8, 0.9, 1)}
    shares = [[near, len(same), same.mean()] for near, same in bins.items()]
    print(tabulate(shares, ["confidence ± 0.05", "pairs", "match"], "github", floatfmt=".2f"))
    return rows


def recognised(rows):
    """Return the queries that the job would take for names if none were marked."""
    shares = rows.group_by(["query_id", "name"]).aggregate([("personal", "mean")])
    personal = shares.filter(pc.field("personal_mean") >= MIN_PERSONAL_SHARE)
    return sorted(personal["query_id"].to_pylist())


def unmarked(queries):
    rows = (
        queries.group_by("query_id")
        .aggregate([("query", "min")])
        .rename_columns(["query_id", "query"])
    )
    return rows.append_column("kind", pa.nulls(len(rows), pa.string()))


def recognition(data, weps):
    candidates = possible_names(unmarked(read_folder(data / "weps1", "queries")), True)
    found = recognised(weps.filter(pc.field("query_id").isin(candidates["query_id"])))
    print(f"\nweps1: {len(found)} of {len(weps['query_id'].unique())} names are recognised")

    searches, documents = (read_folder(data / "session13", k) for k in ("searches", "documents"))
    queries = unmarked(searches)
    names = {row["query_id"]: row["name"] for row in possible_names(queries, True).to_pylist()}
    by_id = {row["doc_id"]: row for row in documents.to_pylist()}
    citations = [
        by_id[doc_id] | {"query_id": search["query_id"], "query": names[search["query_id"]]}
        for search in searches.to_pylist()
        if search["query_id"] in names
        for doc_id in search["results"]
    ]
    found = [names[query_id] for query_id in recognised(read_citations(citations))]
    print(f"session13: of {len(queries)} queries, these are taken for names: {found}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data
    recognition(data, grouping(data / "weps1"))

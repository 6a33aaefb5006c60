"""Awkward runs with values worked by hand, and pytrec_eval's values on the public runs."""

import gzip
from collections import defaultdict
from functools import cache

import pytrec_eval

from support import public_data

RESULTS = [
    ("007", "1e5", 1.0),  # A tie goes to the greater id.
    ("007", "NA", 1.0),
    ("NA", "a#b", 1.0),  # The last digit of a double decides.
    ("NA", "007", 1.0000000000000002),
    ("1e5", "x", 3.0),  # A document counts once, at its best place.
    ("1e5", "y", 1.0),
    ("1e5", "x", 2.0),
    ("a#b", "spam", 2.0),  # A negative and a fractional grade are not relevant.
    ("a#b", "half", 1.0),
    ("unjudged", "x", 1.0),
]
GRADES = [
    ("007", "1e5", 1.0),
    ("007", "100000", 1.0),
    ("NA", "007", 2.0),
    ("NA", "7", 0.0),
    ("1e5", "y", 1.0),
    ("a#b", "spam", -2.0),
    ("a#b", "half", 0.5),
    ("unanswered", "x", 1.0),
]
EXPECTED_AP = {"007": 0.25, "NA": 1.0, "1e5": 0.5, "a#b": 0.0, "unanswered": 0.0, "all": 0.35}

STANDARD = {
    "AP": "map",
    "nDCG": "ndcg",
    "nDCG@10": "ndcg_cut_10",
    "P@10": "P_10",
    "R@100": "recall_100",
    "RR": "recip_rank",
    "Rprec": "Rprec",
    "Bpref": "bpref",
}

PLUGIN = """
import searchjury

@searchjury.measure("Gain")
def gain(lists, *, scale=1):
    return scale * lists.total(lists.grade.clip(0))
"""


@cache
def pytrec_values(name):
    """Return {(engine, query, measure): value}, with the results ordered by their doubles."""
    folder, values = public_data(name), {}
    with gzip.open(folder / "judgments" / "judgments.qrels.gz", "rt") as file:
        evaluator = pytrec_eval.RelevanceEvaluator(pytrec_eval.parse_qrel(file), STANDARD.values())
    for path in (folder / "runs").iterdir():
        found = defaultdict(list)
        for line in gzip.decompress(path.read_bytes()).decode().splitlines():
            query, _, doc, _, score, engine = line.split()
            found[query].append((float(score), doc))
        run = {q: {doc: float(i) for i, (_, doc) in enumerate(sorted(r))} for q, r in found.items()}
        for query, scores in evaluator.evaluate(run).items():
            values |= {(engine, query, ours): scores[theirs] for ours, theirs in STANDARD.items()}
    return values

"""Five-fold MAP of the rankers against the share of training documents that are labelled."""

import argparse
from collections import defaultdict
from itertools import product
from pathlib import Path

import lightgbm
import numpy as np
import pytrec_eval
from sklearn.linear_model import Ridge, RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from tabulate import tabulate

import searchjury
from searchjury.pools import Pools

TWINS = [
    (searchjury.SemiSupervised, None),
    (searchjury.SSRankBoost, searchjury.RankBoost),
    (searchjury.SSAdaRank, searchjury.AdaRank),
    (searchjury.SSLambdaMart, searchjury.LambdaMart),
]


def mq2008(data):
    return [searchjury.read_letor(path) for path in sorted((data / "mq2008/features").iterdir())]


def mq2008_agg(data):
    """Return the parts with each engine's position as a feature, missing where it has none."""
    runs, parts = searchjury.read_runs(data / "mq2008_agg/runs"), []
    for path in sorted((data / "mq2008_agg/judgments").iterdir()):
        pools = Pools.of(runs, searchjury.read_judgments(path))
        positions = pools.matrix(pools.votes.ranks, pools.voters, np.nan)
        judged = ~np.isnan(pools.grades)
        parts.append((positions[judged], pools.grades[judged], pools.queries[judged]))
    return parts


def synthetic(_):
    """Return parts whose features are skewed and shifted by query, and whose factors interact."""
    rng = np.random.default_rng(1)
    qid = np.sort(rng.integers(600, size=20_000))
    factors = rng.normal(size=(len(qid), 6))
    X = factors @ (rng.normal(size=(6, 30)) * (rng.random((6, 30)) < 0.4))
    X += 0.7 * (rng.normal(size=X.shape) + rng.normal(size=(600, 30))[qid])
    X[:, ::3] = np.exp(X[:, ::3])
    merit = factors[:, 0] + factors[:, 1] * factors[:, 2] - np.abs(factors[:, 3])
    merit += 0.5 * (rng.normal(size=len(qid)) + rng.normal(size=600)[qid])
    y = np.digitize(merit, np.quantile(merit, [0.75, 0.92]))
    return [(X[rows], y[rows], qid[rows]) for rows in (qid % 5 == part for part in range(5))]


def predictions(X, y, qid, test, ablate):
    """Yield each method's name and its scores of the test rows."""
    labelled = np.flatnonzero(y >= 0)
    labelled = labelled[np.argsort(qid[labelled], kind="stable")]
    known = X[labelled], y[labelled], qid[labelled]
    for kind, twin in TWINS:
        yield kind.method, kind().fit(X, y, qid).predict(test)
        if ablate:
            yield f"{kind.method}, labelled rows only", kind().fit(*known).predict(test)
        if twin:
            yield twin.method, twin().fit(*known).predict(test)
    group = np.unique(known[2], return_counts=True)[1]
    peer = lightgbm.LGBMRanker(verbose=-1).fit(*known[:2], group=group)
    yield "LightGBM LambdaMART, defaults", peer.booster_.predict(test)
    # A missing position is past the last.
    filled, test = (np.where(np.isnan(rows), np.nanmax(X) + 1, rows) for rows in (known[0], test))
    tuned = make_pipeline(StandardScaler(), RidgeCV(np.logspace(-1, 4, 11)))
    for name, ridge in {"Ridge, defaults": Ridge(), "Ridge, cross-validated": tuned}.items():
        yield name, ridge.fit(filled.astype(float), known[1]).predict(test)


def mean_average_precision(scores, y, qid):
    qrels, run = defaultdict(dict), defaultdict(dict)
    # Random ids break ties at random.
    for row, doc_id in enumerate(map(str, np.random.default_rng(0).permutation(len(y)))):
        qrels[str(qid[row])][doc_id], run[str(qid[row])][doc_id] = int(y[row]), float(scores[row])
    values = pytrec_eval.RelevanceEvaluator(qrels, {"map"}).evaluate(run)
    return np.mean([of_query["map"] for of_query in values.values()])


def curve(parts, shares, samples):
    """Return a row per method. Each fold trains on three parts and tests on the fifth."""
    values = defaultdict(lambda: defaultdict(list))
    for share, fold in product(shares, range(5)):
        shifted = parts[fold:] + parts[:fold]
        X, y, qid = map(np.concatenate, zip(*shifted[:3], strict=True))
        for sample in range(samples if share < 1 else 1):
            shown = np.where(np.random.default_rng([sample, fold]).random(len(y)) < share, y, -1)
            for name, scores in predictions(X, shown, qid, shifted[4][0], ablate=share == 0.05):
                values[name][f"{share:.0%}"].append(mean_average_precision(scores, *shifted[4][1:]))
    return [
        {"MAP": name} | {share: np.mean(folds) for share, folds in of_method.items()}
        for name, of_method in values.items()
    ]


if __name__ == "__main__":
    sets = {load.__name__: load for load in (mq2008, mq2008_agg, synthetic)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds mq2008 and mq2008_agg")
    parser.add_argument("--only", nargs="+", choices=sets, default=sets)
    parser.add_argument("--shares", nargs="+", type=float, default=[0.02, 0.05, 0.1, 0.2, 1])
    parser.add_argument("--samples", type=int, default=3, help="label samples per fold")
    chosen = parser.parse_args()
    for name in chosen.only:
        rows = curve(sets[name](chosen.data), chosen.shares, chosen.samples)
        print(name, tabulate(rows, "keys", "github", floatfmt=".4f"), sep="\n", flush=True)

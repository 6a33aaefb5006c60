"""RankBoost against LightGBM's lambdarank with two leaves, and how the other rankers scale."""

from functools import partial

import lightgbm
import numpy as np

import searchjury
from harness import options, picked, show, time_call
from searchjury import measures
from searchjury.boosting.scaling import BINS

ROUNDS = 100


def synthetic(rows, rng):
    """Return X, y and qid: about 50 documents a query, whose 46 features share five factors."""
    qid = np.sort(rng.integers(rows // 50, size=rows))
    factors = rng.standard_normal((rows, 5), np.float32)
    loadings = np.random.default_rng(0).standard_normal((5, 46), np.float32)
    X = factors @ loadings + rng.standard_normal((rows, 46), np.float32)
    y = np.digitize(factors[:, 0] + np.tanh(factors[:, 1]) + rng.normal(size=rows), [1.2, 2.4])
    return X, y, qid


def ndcg(model, X, y, qid):
    order = np.lexsort((-model.predict(X), qid))
    offsets = np.append(np.unique(qid, return_index=True)[1], len(qid))
    return measures.score("nDCG@10", y[order], offsets).mean()


def against_lightgbm(rows, rng):
    X, y, qid = synthetic(rows, rng)
    group = np.unique(qid, return_counts=True)[1]
    ours = searchjury.RankBoost(rounds=ROUNDS)
    peer = lightgbm.LGBMRanker(
        num_leaves=2, n_estimators=ROUNDS, max_bin=BINS, force_row_wise=True, verbose=-1
    )
    timing = time_call(lambda: ours.fit(X, y, qid))
    peer_timing = time_call(lambda: peer.fit(X, y, group=group))
    show(f"rankboost, {rows:,} rows, {ROUNDS} rounds", timing, "LightGBM", peer_timing)
    held_out = synthetic(50_000, rng)
    own, peers = ndcg(ours, *held_out), ndcg(peer, *held_out)
    print(f"  held-out nDCG@10: searchjury {own:.4f}, LightGBM {peers:.4f}")
    assert own > peers - 0.01, "the speed was bought with quality"


def growth(rows, rng):
    X, y, qid = synthetic(rows, rng)
    y = np.where(rng.random(rows) < 0.05, y, -1)
    for kind in (searchjury.SSRankBoost, searchjury.SSAdaRank, searchjury.SemiSupervised):
        small, large = (
            time_call(partial(kind().fit, X[:size], y[:size], qid[:size]))
            for size in (rows // 10, rows)
        )
        print(
            f"{kind.method}, 5% labelled: {rows // 10:,} rows {small.seconds:.2f} s; "
            f"{rows:,} rows {large.seconds:.2f} s, {large.peak_megabytes:.0f} MB; "
            f"{large.seconds / small.seconds:.1f} times as long",
            flush=True,
        )


if __name__ == "__main__":
    chosen = options(__doc__)
    cases = {"rankboost": against_lightgbm, "growth": growth}
    for name in picked(chosen.only, cases)[0]:
        cases[name](int(1_000_000 * chosen.scale), np.random.default_rng(chosen.seed))

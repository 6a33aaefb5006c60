"""Related keywords by brute force over Python sets, and records to try them on."""

import math
import random
from collections import Counter
from fractions import Fraction
from statistics import mean

SWEPT = [0.001, 0.002, 0.005, 0.01, 0.02, 0.04, 0.06, 0.08, 0.1, 0.15, 0.2, 0.25]
SWEPT += [0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0]


def topical_records(size, seed, topics=6):
    """Return sorted keyword lists: some of a topic, some noise, and "common" in half of them."""
    rng = random.Random(seed)
    records = []
    for _ in range(size):
        topic = rng.randrange(topics)
        words = {f"t{topic} w{int(rng.expovariate(0.4))}" for _ in range(rng.randrange(5))}
        words |= {f"noise{rng.randrange(size // 3)}" for _ in range(rng.randrange(2))}
        records.append(sorted(words | ({"common"} if rng.random() < 0.5 else set())))
    return records


def band(hits):
    return sum(hits > bound for bound in (1, 3, 10, 32, 100, 316, 1000))


def g_squared(both, ours, theirs, total):
    cells = [
        (both, ours * theirs),
        (ours - both, ours * (total - theirs)),
        (theirs - both, (total - ours) * theirs),
        (total - ours - theirs + both, (total - ours) * (total - theirs)),
    ]
    return 2 * sum(seen * math.log(seen * total / margins) for seen, margins in cells if seen)


def rules(records, query, published, ratio, everywhere=None):
    """Return the counts (both, query, related, all) of each rule for a set of keywords."""
    everywhere = everywhere or Counter(word for record in records for word in record)
    holders = [record for record in records if query <= set(record)]
    together = Counter(word for record in holders for word in record if word not in query)
    found = {}
    for word, both in together.items():
        counts = both, len(holders), everywhere[word], len(records)
        chance = Fraction(len(holders) * everywhere[word], len(records))
        pays = (both - 0.75) * ratio >= everywhere[word] - both
        if published or (pays and both > chance and (chance < 1 or g_squared(*counts) >= 3.841)):
            found[word] = counts
    return found


def points(records, published, ratio):
    """Return each keyword's hits, and its (FP, TP) at each threshold, mining anew per record."""
    hits = Counter(word for record in records for word in record)
    reached = Counter()
    for place, record in enumerate(records):
        mined = records if published else records[:place] + records[place + 1 :]
        everywhere = Counter(word for other in mined for word in other)
        for query in (word for word in hits if hits[word] > 1):
            derived = rules(mined, {query}, published, ratio, everywhere)
            supports = [derived[word][0] / derived[word][1] for word in record if word in derived]
            for minsup in SWEPT:
                reached[query, query in record, minsup] += any(s >= minsup for s in supports)
    return [
        (
            n,
            {
                t: (
                    Fraction(reached[q, False, t], len(records) - n),
                    Fraction(reached[q, True, t], n),
                )
                for t in SWEPT
            },
        )
        for q, n in hits.items()
        if n > 1
    ]


def is_vertex(point, others):
    """Tell whether a point of the curve is not on or under a chord between two others."""
    x, y = point
    return point in ((0, 0), (1, 1)) or not any(
        x0 <= x <= x1
        and (y <= max(y0, y1) if x0 == x1 else (y - y0) * (x1 - x0) <= (y1 - y0) * (x - x0))
        for x0, y0 in others - {point}
        for x1, y1 in others - {point}
    )


def curves(records, published, ratio):
    """Return the rows of the ROC table by band and threshold."""
    measured, table = points(records, published, ratio), {}
    for number in {band(hits) for hits, _ in measured}:
        members = [(hits, rates) for hits, rates in measured if band(hits) == number]
        shifted = [(hits, rates) for hits, rates in measured if band(hits - 1) == number]
        positives = members if published else shifted or members
        curve = {0.0: (1, 1)}
        for t in SWEPT:
            curve[t] = mean(r[t][0] for _, r in members), mean(r[t][1] for _, r in positives)
        curve[2.0] = (0, 0)
        size = mean(Fraction(hits) for hits, _ in members)
        slope = (len(records) - size) / (ratio * size)
        best = max(curve, key=lambda t: (curve[t][1] - slope * curve[t][0], -t))
        for t, point in curve.items():
            table[number, t] = {
                "fp_rate": float(point[0]),
                "tp_rate": float(point[1]),
                "on_hull": is_vertex(point, set(curve.values())),
                "chosen": t == best,
                "slope": float(slope),
            }
    return table


def suggestions(records, query, minsup, published=False, ratio=145):
    """Return the rows of the suggestions for a set of keywords, best first."""
    derived = rules(records, query, published, ratio)

    def order(word):
        score = derived[word][0] if published else round(g_squared(*derived[word]), 9)
        return -score, -derived[word][2], word

    kept = sorted(
        (w for w, (both, ours, *_) in derived.items() if both / ours >= minsup), key=order
    )
    return [
        {
            "rank": rank,
            "related": word,
            "narrowed_hits": derived[word][0],
            "widened_hits": sum(query <= set(record) or word in record for record in records),
            "support": derived[word][0] / derived[word][1],
            "lift": derived[word][0] / derived[word][1] / (derived[word][2] / len(records)),
        }
        for rank, word in enumerate(kept[:20], 1)
    ]

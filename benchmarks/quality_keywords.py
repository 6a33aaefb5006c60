"""The cost of the chosen thresholds on CACM, against the fixed 0.08, on records never seen.

The documents are dealt at random into three parts: one to mine, one to choose thresholds on,
one to test. A miss costs 145 false alarms. Figures are means over the deals.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import json

from searchjury.keywords import roc, sweep
from searchjury.keywords.counting import Records, count_keywords
from searchjury.keywords.mining import mine
from searchjury.keywords.options import Options
from searchjury.keywords.records import document_keywords

FIXED = 0.08
DEFAULT, PUBLISHED = Options(), Options(method="published")


class Rules:
    """The rules of some records, for the keywords with two hits or more in them."""

    def __init__(self, records, options):
        self.options = options
        self.vocabulary = count_keywords(Records(records), options.max_keywords)
        self.keywords = np.flatnonzero(self.vocabulary.hits > 1)
        self.hits = self.vocabulary.hits[self.keywords]
        self.levels = sweep.rule_levels(
            Records(records), self.vocabulary, self.keywords, options, leave_out=False
        )

    def on(self, records):
        """Return each keyword's hits in these records, and the records that its rules reach."""
        hits = self.vocabulary.matrix(records).sum(axis=0)[self.keywords]
        return hits, sweep.count_reached(
            Records(records), self.vocabulary, self.keywords, self.levels
        )

    def choose(self, records):
        """Return each keyword's threshold, chosen on these records."""
        hits, reached = self.on(records)
        # A keyword keeps the band that it was mined in; its rates come from these records.
        points, seen = roc.rates(reached, hits, len(records)), hits > 0
        ratio = self.options.cost_ratio
        curves = roc.curves(self.hits[seen], points[seen], self.vocabulary.records, ratio)
        return roc.thresholds(curves, self.hits)

    def cost(self, records, minsups):
        """Return each keyword's cost. A threshold of 0 is charged for the rules that it admits."""
        hits, reached = self.on(records)
        reached = np.pad(reached, [(0, 0), (0, 0), (0, 1)])
        false_alarms, found = reached[self.keywords, :, np.searchsorted(roc.SWEPT, minsups)].T
        return self.options.cost_ratio * (hits - found) + false_alarms


def costs(mining, choosing, testing):
    """Return the cost by band of each way to set thresholds, mining the first part alone."""
    plain, ours = Rules(mining, PUBLISHED), Rules(mining, DEFAULT)
    minsups = {
        "fixed 0.08": (plain, FIXED),
        "published": (plain, roc.thresholds(mine(Records(mining), PUBLISHED).roc, plain.hits)),
        "default rules at 0.08": (ours, FIXED),
        "chosen on part two": (ours, ours.choose(choosing)),
        "default": (ours, roc.thresholds(mine(Records(mining), DEFAULT).roc, ours.hits)),
    }
    table = {name: rules.cost(testing, minsup) for name, (rules, minsup) in minsups.items()}
    return pd.DataFrame({"keywords": 1} | table).groupby(roc.bands(ours.hits)).sum()


def deal(records, seed):
    """Return three disjoint parts of the records."""
    order = np.random.default_rng(seed).permutation(len(records))
    return [records.take(part) for part in np.array_split(order, 3)]


def read_records(folder):
    """Return the keywords of the folder's documents, and which documents list their own."""
    documents = json.read_json(folder / "documents" / "documents.jsonl.gz")
    records = pa.table({"keywords": document_keywords(documents, DEFAULT.max_per_record)})
    return records, documents["keywords"].is_valid()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds cacm/")
    parser.add_argument("--deals", type=int, default=20)
    arguments = parser.parse_args()
    records, listed = read_records(arguments.data / "cacm")
    for title, chosen in {
        "All documents": records,
        "With keywords": records.filter(listed),
    }.items():
        deals = [costs(*deal(chosen, seed)) for seed in range(arguments.deals)]
        table = pd.concat(deals).groupby(level=0).sum() / len(deals)
        table.index = [f"{roc.BOUNDS[band - 1] + 1}-{roc.BOUNDS[band]}" for band in table.index]
        table.loc["all"] = table.sum()
        totals = pd.DataFrame([by_band.sum() for by_band in deals]).drop(columns="keywords")
        for peer in ("fixed 0.08", "published"):
            table.loc[f"deals below {peer}"] = totals.lt(totals[peer], axis=0).sum()
        print(f"\n{title} ({len(chosen)})\n\n{table.to_markdown(floatfmt=',.0f')}")


if __name__ == "__main__":
    main()

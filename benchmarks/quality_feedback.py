"""The click model on real held-out clicks, and its fairness on synthetic logs.

Usage: python benchmarks/quality_feedback.py DATA
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from tabulate import tabulate

sys.path.append(str(Path(__file__).parents[1] / "tests"))

from feedback_studies import Advantage, advantage, held_out_clicks
from searchjury.synthetic import Scenario

USERS = {
    "position-based": {},
    "cascade": {"user": "cascade"},
    "40% click the top blindly": {"blind_clicks": 0.4},
}
SEEDS = range(20, 25)

if __name__ == "__main__":
    losses = pd.DataFrame(held_out_clicks(Path(sys.argv[1]) / "yandex", seed) for seed in SEEDS)
    print(f"yandex: log loss per result on held-out searches, by split\n{losses.round(4)}")
    print(losses.mean().round(4).to_string())

    rows = []
    for name, users in USERS.items():
        for busy in (0.6, 0.45):
            engines = {"busy": busy, "quiet": 0.6}
            size = {"searches": 20_000, "topics": 100, "engines": engines, "traffic": (9, 1)}
            leads = [advantage(Scenario(seed, **size, **users)) for seed in SEEDS]
            rows.append([name, busy, *np.mean(leads, axis=0)])
    print("\nLead in nDCG@10 of an engine with 90% of the traffic over one of quality 0.6")
    print(tabulate(rows, ["users", "its quality", *Advantage._fields], floatfmt="+.3f"))

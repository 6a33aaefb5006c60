"""An A/B test over several nights of a warehouse, without Spark."""

from collections.abc import Mapping, Sequence
from datetime import date

import pandas as pd

from searchjury.errors import InputError, UsageError, unknown
from searchjury.evaluation.traffic import check_split, clustered_tests, log_figures
from searchjury.evaluation.traffic_sums import user_sums
from searchjury.evaluation.verdicts import decide, with_baseline
from searchjury.measures.logged import LOG_MEASURES
from searchjury_jobs.store.warehouse import Warehouse
from searchjury_jobs.tables.feedback import TRAFFIC_COUNTS, USER_TRAFFIC


def experiment(
    warehouse: Warehouse,
    days: Sequence[date],
    baseline: str,
    measures: Sequence[str],
    segment: str,
    planned: Mapping[str, float],
) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    """Return each engine's figures, its tests against the baseline, and the check of the split.

    One decision rests on all the tests, so they are corrected as one family.
    """
    for name in sorted(set(measures) - set(LOG_MEASURES)):
        raise unknown("measure of the log", name, LOG_MEASURES)
    if missing := sorted(set(days) - set(warehouse.complete_nights())):
        raise InputError(
            f"{len(missing)} of these nights are not complete, from {missing[0]} on; run them first"
        )
    counts = ", ".join(f"sum({column.name}) AS {column.name}" for column in TRAFFIC_COUNTS)
    users = warehouse.query(
        f"SELECT engine, segment, user_key, {counts} FROM {USER_TRAFFIC.name} "
        f"WHERE date BETWEEN '{days[0]}' AND '{days[-1]}' GROUP BY engine, segment, user_key",
        USER_TRAFFIC,
    )
    rows = users.read_all().cast(USER_TRAFFIC.schema)
    sums = user_sums(rows).to_pandas()
    if sums.engine_a.nunique() < 2:
        raise UsageError("an A/B test needs the searches of two engines on these nights")
    if segment not in set(sums.segment):
        raise unknown("segment", segment, sorted(set(sums.segment)))
    split = check_split(sums, planned)
    sums = sums[(sums.segment == segment) & sums.measure.isin(measures or LOG_MEASURES)]
    tests = with_baseline(clustered_tests(sums, split), baseline)
    order = {name: place for place, name in enumerate(measures or LOG_MEASURES)}
    pairs = decide(tests, ()).sort_values(
        "measure", key=lambda names: names.map(order), kind="stable"
    )
    return log_figures(sums), pairs, split

from collections import Counter

import numpy as np
import pyarrow as pa
import pytest

from searchjury.flow import Flow, Route

WORDS = Route("words", pa.schema({"word": pa.string()}), "word")
COUNTS = Route("counts", pa.schema({"count": pa.int64()}), "count")
SEEN = Route("seen", pa.schema({"word": pa.string(), "count": pa.int64()}))
SIZES = Route("sizes", pa.schema({"count": pa.int64(), "words": pa.int64()}))


@pytest.mark.parametrize("parts", [None, 3], ids=["in process", "on Spark"])
def test_equal_keys_meet_whatever_their_source(spark, parts):
    choices = [None, "", "é" * 40, *(f"w{number}" for number in range(200))]
    words = [choices[n] for n in np.random.default_rng(3).zipf(1.3, 3000) % len(choices)]
    tables = [pa.table({"word": words[start::4]}) for start in range(4)]

    def count(part):
        rows = part[WORDS].group_by("word").aggregate([([], "count_all")])
        rows = rows.rename_columns(["word", "count"])
        return [(SEEN, rows), (COUNTS, rows)]

    def sizes(part):
        rows = part[COUNTS].group_by("count").aggregate([([], "count_all")])
        return SIZES(rows.rename_columns(["count", "words"]))

    flow = Flow(spark, parts) if parts else Flow()
    flow = flow.read(tables[0], WORDS).read(spark.createDataFrame(tables[1]), WORDS).read([], WORDS)
    flow = flow.read([lambda: [tables[2][:100], tables[2][100:]], lambda: [tables[3]]], WORDS)
    found = flow.then(count).then(sizes).collect()

    expected = Counter(words)
    pairs = {route: list(zip(*found[route].to_pydict().values())) for route in (SEEN, SIZES)}  # noqa: B905
    assert Counter(pairs[SEEN]) == Counter(expected.items())
    assert Counter(pairs[SIZES]) == Counter(Counter(expected.values()).items())
    assert not len(found[WORDS])


def test_a_flow_without_rows_runs_no_step(spark):
    for flow in (Flow(), Flow(spark, 2)):
        assert not len(flow.read([], WORDS).then(lambda part: 1 / 0).collect()[SEEN])

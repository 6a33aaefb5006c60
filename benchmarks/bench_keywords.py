"""Mining association rules from a million synthetic records, against Spark MLlib's FPGrowth.

Both sides read the same Parquet file in the same warmed-up session, and write every rule between
two keywords that has 50 records in a million and a support of 0.08. FPGrowth's rules are taken
from its itemsets of one and two keywords, which is faster than its `associationRules`.
"""

import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.ml.fpm import FPGrowth
from pyspark.sql import functions as F

from harness import options, show, time_call
from searchjury.arrays import nest, offsets_of
from searchjury.keywords.counting import count_keywords
from searchjury.keywords.mining import mine, suggest
from searchjury.keywords.options import Options
from searchjury_jobs.session import spark_session
from searchjury_jobs.settings import Settings

MINSUP = 0.08
KEYWORDS, TOPICS, TOPIC_KEYWORDS = 50_000, 2_000, 30


def synthetic_records(size, seed):
    """Return records with four keywords of a topic and four of any; half have keyword 0 too."""
    rng = np.random.default_rng(seed)

    def zipf(choices, shape):
        weights = 1 / np.arange(1, choices + 1)
        return rng.choice(choices, shape, p=weights / weights.sum())

    topics = rng.integers(KEYWORDS, size=(TOPICS, TOPIC_KEYWORDS))
    topical = topics[rng.integers(TOPICS, size=(size, 1)), zipf(TOPIC_KEYWORDS, (size, 4))]
    everywhere = np.where(rng.random((size, 1)) < 0.5, 0, topical[:, :1])
    drawn = np.sort(np.hstack([topical, zipf(KEYWORDS, (size, 4)), everywhere]))
    distinct = np.diff(drawn, prepend=-1) > 0
    words = pa.array([f"keyword {n}" for n in range(KEYWORDS)]).take(drawn[distinct])
    return pa.table({"keywords": nest(words, offsets_of(distinct.sum(axis=1)))})


def our_rules(records, _size, together):
    every_rule = Options("published", suggestions=KEYWORDS, min_together=together)
    vocabulary = count_keywords(records, KEYWORDS)
    minsups = np.full((vocabulary.hits >= together).sum(), MINSUP)
    return suggest(records, vocabulary, minsups, every_rule).select("keyword", "related", "support")


def fp_growth_rules(records, size, together):
    model = FPGrowth(itemsCol="keywords", minSupport=(together - 0.5) / size).fit(records)
    itemsets = model.freqItemsets.where(F.size("items") <= 2).cache()
    items = F.col("items")
    singles = itemsets.where(F.size(items) == 1)
    hits = singles.select(items[0].alias("keyword"), F.col("freq").alias("hits"))
    pairs = itemsets.where(F.size(items) == 2).withColumn("keyword", F.explode(items))
    related = F.when(items[0] == F.col("keyword"), items[1]).otherwise(items[0]).alias("related")
    support = (F.col("freq") / F.col("hits")).alias("support")
    rules = pairs.join(hits, "keyword").select("keyword", related, support)
    return rules.where(F.col("support") >= MINSUP)


def compare(spark, folder, size, seed):
    """Time both sides, check that they agree, and return the records and the timings."""
    folder.mkdir()
    pq.write_table(synthetic_records(size, seed), folder / "records", row_group_size=50_000)
    records, together = spark.read.parquet(str(folder / "records")), max(size // 20_000, 5)

    def write(rules):
        path = folder / rules.__name__
        timing = time_call(lambda: rules(records, size, together).write.parquet(str(path)))
        found = pq.read_table(path).sort_by([("keyword", "ascending"), ("related", "ascending")])
        return timing, found.to_pydict()

    (ours, our_found), (peer, peer_found) = write(our_rules), write(fp_growth_rules)
    assert our_found == peer_found, "the rules differ"
    return records, len(our_found["keyword"]), ours, peer


def main():
    chosen = options(__doc__)
    size = int(1_000_000 * chosen.scale)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        with spark_session(Settings(), 100 * size, folder / "spark.log") as spark:
            compare(spark, folder / "warm-up", 20_000, chosen.seed)
            records, rules, ours, peer = compare(spark, folder / "timed", size, chosen.seed)
            show(f"{rules:,} rules from {size:,} records", ours, "FPGrowth", peer)
            output = str(folder / "suggestions")
            whole = time_call(lambda: mine(records, Options()).suggestions.write.parquet(output))
            print(f"the default mining, with its sweep and ranking: {whole.seconds:.1f} s")


if __name__ == "__main__":
    main()

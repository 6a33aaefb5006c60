"""The peer of bench_feedback: the tables of ingest and feedback for one day, in plain Spark SQL.

    python benchmarks/plain_feedback.py INPUT WAREHOUSE

It has searchjury's tuned session, and handles only what the synthetic log holds: one page per
search, a list with every search, no documents. Only the click model's small solve is shared.
"""

import sys
from pathlib import Path

from searchjury.feedback.clickmodel import DEPTH, ClickModel
from tuned_spark import tuned_session

SCHEMAS = {
    "searches": "search_id string, timestamp timestamp, engine string, query string, "
    "results array<string>, session_id string, user_id string, segment string",
    "events": "search_id string, timestamp timestamp, action string, doc_id string, "
    "dwell_seconds double, copied_words double",
}
TRAFFIC = """count(*) searches, count(results) known_lists,
    count_if(size(results) = 0) zero_results,
    count_if(clicks IS NULL) abandoned, nvl(sum(clicks), 0) clicks,
    count_if(clicks > 0) clicked_searches, count_if(converted) conversions,
    count(sqm) ranked_searches, nvl(sum(first_rank), 0) first_click_rank_sum,
    nvl(sum(sqm), 0) sqm_sum"""

# A step is written as a Delta table, or cached because several others read it, or just a view.
COUNTING = [
    (
        "write searches",
        """SELECT search_id, timestamp, engine, lower(trim(query)) query_id, query, segment,
            left(sha2(concat('key', user_id), 256), 32) user_key,
            left(sha2(concat('key', session_id), 256), 32) session_key, results
        FROM clean_searches""",
    ),
    ("write events", "SELECT * FROM clean_events"),
    ("view users", "SELECT user_key, count(*) n FROM searches GROUP BY ALL"),
    (
        "cache robots",
        """SELECT user_key, true robot FROM users
        WHERE n > 30 AND n > 5 * (SELECT percentile(n, 0.9) FROM users)""",
    ),
    (
        "view shown",
        """SELECT * EXCEPT (robot), robot IS NULL counted
        FROM searches LEFT JOIN robots USING (user_key)""",
    ),
    (
        "view acted",
        """SELECT search_id, doc_id, min(timestamp) began, count_if(action = 'click') > 0 clicked,
            bool_or(action = 'purchase') converted, bool_or(action = 'copy') copy,
            sum(dwell_seconds) dwell, nvl(sum(copied_words), 0) copied,
            size(collect_set(action) FILTER (WHERE action NOT IN ('click', 'copy'))) others
        FROM events GROUP BY ALL""",
    ),
    (
        "cache visits",
        """SELECT search_id, engine, query_id, doc_id, counted, began, clicked, converted,
            array_position(results, doc_id) rank,
            pow(0.5, row_number() OVER (PARTITION BY search_id ORDER BY began, doc_id) - 1)
                + least(nvl(dwell, 0) / 300, 1) + least(copied / 500, 1) + others sigma,
            1 - (1 - if(dwell IS NULL, 0.6, 0.2 + 0.6 * least(dwell / 60, 1)))
                * pow(0.5, others + int(copy)) gain
        FROM acted JOIN shown USING (search_id)""",
    ),
    (
        "view preferred",
        """SELECT *, if(rank > 0 AND counted, rank, NULL) v, row_number() OVER (
            PARTITION BY search_id ORDER BY rank = 0, round(sigma, 12) DESC, began) i
        FROM visits""",
    ),
    (
        "cache outcomes",
        """SELECT engine, query_id, query, segment, user_key, counted, results, o.* FROM shown
        LEFT JOIN (
            SELECT search_id, count_if(clicked) clicks, bool_or(converted) converted,
                min_by(v, if(v IS NULL, NULL, began)) first_rank,
                1 - sum(pow(i - v, 2)) / greatest(count(v) * (pow(max(v), 2) - 1), 1) sqm
            FROM preferred GROUP BY ALL) o USING (search_id)""",
    ),
    (
        "write user_traffic",
        f"SELECT engine, segment, user_key, {TRAFFIC} FROM outcomes WHERE counted GROUP BY ALL",
    ),
    (
        "write query_traffic",
        f"SELECT engine, query_id, segment, min(query) query, {TRAFFIC} FROM outcomes GROUP BY ALL",
    ),
    (
        "write result_lists",
        """SELECT engine, query_id, segment, array_distinct(results) doc_ids, count(*) searches
        FROM shown WHERE counted GROUP BY ALL""",
    ),
    (
        "cache positions",
        """SELECT engine, query_id, doc_id, rank, counted, sum(impression) impressions,
            count_if(clicked) clicks, count(sigma) visits, sum(sigma) sigma, sum(gain) gain
        FROM (
            SELECT engine, query_id, doc_id, place + 1 rank, counted, 1 impression, NULL clicked,
                NULL sigma, NULL gain
            FROM shown, LATERAL posexplode(results) AS r(place, doc_id)
            UNION ALL
            SELECT engine, query_id, doc_id, rank, counted, NULL, clicked, sigma, gain FROM visits)
        GROUP BY ALL""",
    ),
    (
        "write position_counts",
        "SELECT engine, query_id, doc_id, rank, impressions, gain FROM positions WHERE counted",
    ),
    (
        "view answered",
        """SELECT engine, query_id, doc_id, rank, impressions, nvl(gain, 0) gain,
            impressions * pow(rank, -0.8) looks,
            sum(if(rank = 1, impressions, 0)) OVER (PARTITION BY query_id, engine) searches,
            size(collect_set(engine) OVER (PARTITION BY query_id)) engines
        FROM position_counts WHERE rank > 0""",
    ),
    (
        "cache cells",
        """SELECT *, 10 * if(engines > 1, ceil(4 * showing / engines), 0)
            + int(least(greatest(1e-6 - 2 * log2(prominence / showing), 0), 9)) band
        FROM (
            SELECT *, sum(looks) OVER pair pair_looks, sum(looks / searches) OVER pair prominence,
                size(collect_set(engine) OVER pair) showing
            FROM answered WINDOW pair AS (PARTITION BY query_id, doc_id))""",
    ),
]
EVIDENCE = f"""
    SELECT (a.rank - 1) * {DEPTH} + b.rank - 1 place, sum(a.gain * b.looks / b.pair_looks) sum
    FROM cells a JOIN cells b USING (query_id, doc_id) WHERE a.gain > 0 GROUP BY ALL
    UNION ALL
    SELECT ({DEPTH} + band) * {DEPTH} + rank - 1, sum(gain / (1 + pair_looks / 4))
    FROM cells GROUP BY ALL
    UNION ALL
    SELECT ({DEPTH + 50} + band) * {DEPTH} + rank - 1, sum(looks / (1 + pair_looks / 4))
    FROM cells GROUP BY ALL"""


def grading(model: ClickModel) -> list[tuple[str, str]]:
    def lookup(values: list[float], index: str) -> str:
        return f"array({', '.join(f'{value}d' for value in values)})[{index}]"

    return [
        (
            "view pairs",
            f"""SELECT query_id, doc_id, {lookup(model.priors, "int(band)")} prior, sum(gain) gain,
                sum(impressions * {lookup(model.examination, "int(rank) - 1")}) looks
            FROM cells GROUP BY query_id, doc_id, band""",
        ),
        (
            "cache relevant",
            """SELECT *, least(mu * (gain + 0.5) / (mu * looks + 0.5), 1) relevance FROM (
                SELECT *, prior * (sum(gain / (1 + prior * looks)) OVER query + 2)
                    / (sum(prior * looks / (1 + prior * looks)) OVER query + 2) mu
                FROM pairs WINDOW query AS (PARTITION BY query_id))""",
        ),
        (
            "write feedback_grades",
            f"""SELECT query_id, doc_id, least(relevance / {model.mean}d, 3) grade, looks
            FROM relevant""",
        ),
        (
            "write feedback",
            f"""SELECT t.*, nvl(relevance, {model.mean}d) relevance FROM (
                SELECT query_id, doc_id, nvl(sum(impressions), 0) impressions, sum(clicks) clicks,
                    nvl(try_divide(sum(sigma), sum(visits)), 0) weight
                FROM positions GROUP BY ALL) t LEFT JOIN relevant USING (query_id, doc_id)""",
        ),
    ]


def main(source: Path, warehouse: Path) -> None:
    size = sum(f.stat().st_size * (5 if f.suffix == ".gz" else 1) for f in source.glob("*/*"))
    with tuned_session(size, warehouse / "spark.log") as spark:

        def run(steps: list[tuple[str, str]]) -> None:
            for step, sql in steps:
                (how, name), rows = step.split(), spark.sql(sql)
                if how == "write":
                    rows.write.format("delta").save(str(warehouse / name))
                    rows = spark.read.format("delta").load(str(warehouse / name))
                (rows.cache() if how == "cache" else rows).createOrReplaceTempView(name)

        for name, schema in SCHEMAS.items():
            rows = spark.read.schema(schema).json(str(source / name)).dropna(subset=["timestamp"])
            rows.dropDuplicates().createOrReplaceTempView(f"clean_{name}")
        run(COUNTING)
        evidence = spark.sql(f"SELECT bigint(place) place, sum FROM ({EVIDENCE})").toArrow()
        run(grading(ClickModel.fit(evidence, 0.8)))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))

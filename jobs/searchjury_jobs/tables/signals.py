"""Rankings by content and links."""

from searchjury_jobs.tables.base import NUMBERS, QUERY_ID, TEXT, TEXTS, Table, column

SIGNALS = Table(
    "signals",
    "One signal's ranking of a query's pooled results.",
    (
        column("signal", TEXT, "cosine, bm25, boolean or pagerank."),
        QUERY_ID,
        column("doc_ids", TEXTS, "The documents that it can score, best first."),
        column("scores", NUMBERS, "Their scores."),
    ),
)

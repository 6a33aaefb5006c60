"""What users were shown and what they did, counted per night."""

from searchjury_jobs.tables.base import (
    COUNT,
    DOC_ID,
    ENGINE,
    NUMBER,
    QUERY_ID,
    TEXT,
    TEXTS,
    Table,
    column,
)

SEGMENT = column(
    "segment", TEXT, "The search's segment, else its query's. Null where neither has one."
)

TRAFFIC_COUNTS = (
    column("searches", COUNT, "Searches, filtered and re-sorted ones included."),
    column("known_lists", COUNT, "Searches whose list, filled or empty, is known."),
    column("zero_results", COUNT, "Searches with an empty list."),
    column("abandoned", COUNT, "Searches with no click or other weighed action."),
    column("clicks", COUNT, "Clicks, counted once per search and document."),
    column("clicked_searches", COUNT, "Searches with a click."),
    column("conversions", COUNT, "Searches with a converting action."),
    column("ranked_searches", COUNT, "Searches with a visit to a document whose rank is known."),
    column("first_click_rank_sum", NUMBER, "Over those, the sum of the rank first visited."),
    column("sqm_sum", NUMBER, "Over those, the sum of the modified Spearman coefficient."),
)

RESULT_LISTS = Table(
    "result_lists",
    "One distinct list that an engine showed for a query, among those that count for relevance.",
    (
        ENGINE,
        QUERY_ID,
        SEGMENT,
        column("doc_ids", TEXTS, "The documents from rank 1 on, each once. May be empty."),
        column("searches", COUNT, "How many searches showed it."),
    ),
)

QUERY_TRAFFIC = Table(
    "query_traffic",
    "The counts of one engine on one query in one segment.",
    (ENGINE, QUERY_ID, SEGMENT, column("query", TEXT, "The query's text."), *TRAFFIC_COUNTS),
)

USER_TRAFFIC = Table(
    "user_traffic",
    "The log summed per user, engine and segment, for errors clustered by user.",
    (
        ENGINE,
        SEGMENT,
        column("user_key", TEXT, "A keyed hash of the user, else the session, else the search."),
        *TRAFFIC_COUNTS,
    ),
)

FEEDBACK = Table(
    "feedback",
    "What users did that night with one document shown for one query.",
    (
        QUERY_ID,
        DOC_ID,
        column("impressions", COUNT, "Searches that showed it."),
        column("clicks", COUNT, "Searches with a click on it."),
        column(
            "weight", NUMBER, "The mean of the feedback weight σ over searches that visited it."
        ),
        column("relevance", NUMBER, "Its relevance from 0 to 1, corrected for position."),
    ),
)

FEEDBACK_GRADES = Table(
    "feedback_grades",
    "The feedback reference: every pair shown in the window of nights, graded.",
    (QUERY_ID, DOC_ID, column("grade", NUMBER, "Its relevance on the judgments' scale.")),
)

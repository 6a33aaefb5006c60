"""What users were shown and what they did, counted per night."""

from searchjury_jobs.tables.base import (
    COUNT,
    DOC_ID,
    ENGINE,
    INTEGER,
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
    column(
        "ranked_searches", COUNT, "Searches that count for relevance and visit a listed document."
    ),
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
    (
        ENGINE,
        QUERY_ID,
        SEGMENT,
        column("query", TEXT, "The query's text, as most often typed."),
        *TRAFFIC_COUNTS,
    ),
)

USER_TRAFFIC = Table(
    "user_traffic",
    "The log without robots, per user, engine and segment, for errors clustered by user.",
    (
        ENGINE,
        SEGMENT,
        column("user_key", TEXT, "A keyed hash of the user or session, else the search's id."),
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
        column("clicks", COUNT, "Searches with a click on it, in their list or not."),
        column("weight", NUMBER, "The mean feedback weight σ of the visits to it; 0 without any."),
        column("relevance", NUMBER, "Its relevance from 0 to 1, corrected for position."),
    ),
)

FEEDBACK_GRADES = Table(
    "feedback_grades",
    "The feedback reference: every pair shown in the window of nights, graded.",
    (
        QUERY_ID,
        DOC_ID,
        column("grade", NUMBER, "Its relevance over that of the average result shown, capped."),
        column("looks", NUMBER, "How often users are expected to have looked at it."),
    ),
)

POSITION_COUNTS = Table(
    "position_counts",
    "The click model's input: one document at one rank, in searches that count for relevance.",
    (
        ENGINE,
        QUERY_ID,
        DOC_ID,
        column("rank", INTEGER, "Its rank, from 1. 0 marks visits from outside a known list."),
        column("impressions", COUNT, "Searches that showed it there. Null at rank 0."),
        column("gain", NUMBER, "The sum of how well its visits went, each up to 1. Null if none."),
    ),
)

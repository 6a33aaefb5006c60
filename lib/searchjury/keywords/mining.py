"""From records to suggestions: count, sweep, choose the thresholds, and apply them."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from searchjury.arrays import Floats
from searchjury.keywords import roc, sweep
from searchjury.keywords.counting import Vocabulary, apply_to_rules, count_keywords
from searchjury.keywords.options import Options
from searchjury.keywords.rules import Rules
from searchjury.relational import Frame

SUGGESTIONS = pa.schema(
    {"keyword": pa.string(), "related": pa.string(), "rank": pa.int32()}
    | dict.fromkeys(["support", "lift", "minsup"], pa.float64())
    | dict.fromkeys(["hits", "narrowed_hits", "widened_hits"], pa.int64())
)


@dataclass(frozen=True)
class Mined:
    """The outcome. The suggestions are the kind of frame that the records were."""

    vocabulary: Vocabulary
    roc: pa.Table
    suggestions: Frame


def mine(records: Frame, options: Options) -> Mined:
    """Mine an Arrow table or a Spark frame whose `keywords` are folded and distinct.

    Unless the method is the published one, every record is held out in turn: it is classified by
    the rules that all the other records give.
    """
    vocabulary = count_keywords(records, options.max_keywords)
    hits, size, leave_out = vocabulary.hits, vocabulary.records, not options.published
    sample = sweep.sample_keywords(hits)
    curves, minsups = roc.SCHEMA.empty_table(), np.zeros(0)
    if len(sample):
        levels = sweep.rule_levels(records, vocabulary, sample, options, leave_out=leave_out)
        reached = sweep.count_reached(records, vocabulary, sample, levels)
        points = roc.rates(reached, hits[sample], size)
        curves = roc.curves(hits[sample], points, size, options.cost_ratio, leave_out=leave_out)
        minsups = roc.thresholds(curves, hits[hits > 1])
    return Mined(vocabulary, curves, suggest(records, vocabulary, minsups, options))


def suggest(records: Frame, vocabulary: Vocabulary, minsups: Floats, options: Options) -> Frame:
    """Return the suggestions for the vocabulary's first keywords, given a threshold for each."""
    vocabulary = vocabulary.with_hits(options.min_together)

    def rows(rules: Rules) -> pa.Table:
        best, rank = rules.suggestions(minsups[rules.keyword], options)
        columns = [
            *(vocabulary.keywords.take(best.keyword), vocabulary.keywords.take(best.related), rank),
            *(best.support, best.lift, minsups[best.keyword]),
            *(best.hits, best.together, best.widened_hits),
        ]
        return pa.table(columns, names=SUGGESTIONS.names)

    keywords = np.flatnonzero(minsups[: len(vocabulary.hits)] < roc.ALL_NEG)
    return apply_to_rules(rows, SUGGESTIONS, records, vocabulary, keywords, options.min_together)

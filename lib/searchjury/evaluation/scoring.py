"""Score ranked lists against references, in process or on Spark.

A list is a row of engine, query_id and doc_ids. A logged one also has `searches`, and any may
have a `segment`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from searchjury import frames
from searchjury.arrays import Floats, encode, flatten, whole
from searchjury.evaluation.checks import no_shared_query, same_engine_twice, warn_of_repeats
from searchjury.evaluation.grid import WHOLE, Values, reach
from searchjury.evaluation.reference import Reference
from searchjury.evaluation.segments import per_segment
from searchjury.evaluation.unjudged import top_depth, with_plausible_grades
from searchjury.measures import JudgedLists, Measure
from searchjury.relational import Frame, collect, first, gather, join, names, total, union
from searchjury.stored import Stored

JUDGMENTS = "judgments"
QUERY_VALUES = pa.schema(
    {
        "engine": pa.string(),
        "query_id": pa.string(),
        "reference": pa.string(),
        "measure": pa.string(),
        "value": pa.float64(),
        "searches": pa.int64(),
    }
)
_KEYS = ("query_id", "reference", "segment", "engine")


def unanswered(runs: Frame, judgments: Frame | None) -> Frame:
    """Return engine and query_id for each query that a run lacks, and another has or is judged.

    A run that shares no query with the judgments is an error.
    """
    asked = runs.select(["engine", "query_id"])
    engines, queries = total(asked.select(["engine"]), ["engine"]), asked.select(["query_id"])
    if judgments is not None:
        judged = total(judgments.select(["query_id"]), ["query_id"])
        matched = join(asked, judged, ["query_id"], "left_semi").select(["engine"])
        stranger = first(join(engines, matched, ["engine"], "left_anti"), "engine", 1)
        its_own = collect(first(join(asked, stranger, ["engine"], "left_semi"), "query_id", 3))
        if len(its_own):
            theirs = collect(first(judged, "query_id", 3))["query_id"]
            raise no_shared_query(its_own["engine"][0].as_py(), its_own["query_id"], theirs)
        queries = union([queries, judged])
    every = join(engines, total(queries, ["query_id"]), [])
    return join(every, asked, ["engine", "query_id"], "left_anti")


@dataclass(frozen=True)
class Scorer:
    """Scores lists by these measures, and reads the scores back."""

    measures: Sequence[Measure]

    def score(
        self, lists: Frame, references: Mapping[str, Frame], more: Stored | None = None
    ) -> Frame:
        """Return one row per query, with the sums of all its lists' scores. `read` opens it.

        Beside lists in Spark, a reference in memory is sent to every executor, which spares a join.
        Where all are in memory, `more` lists may be given as files.
        """
        lists = lists.select([n for n in names(lists) if n in (*_KEYS, "doc_ids", "searches")])
        joined = [name for name, grades in references.items() if frames.is_spark(grades)]
        sent = {name: Reference.of(rows) for name, rows in references.items() if name not in joined}
        # Packed per query, so that the join moves lists and not single results.
        for name in joined:
            packed = gather(references[name].select("query_id", "doc_id", "grade"), ["query_id"])
            lists = lists.join(packed.withColumnRenamed("rows", name), "query_id", "left")

        def kernel(rows: pa.Table) -> pa.Table:
            return self._sums(rows, sent | {name: unpack(rows, name) for name in joined})

        sums = frames.apply(kernel, lists, self._schema)
        return gather(
            union([sums, more.apply(kernel, self._schema)]) if more else sums, ["query_id"]
        )

    def score_runs(self, lists: Frame, judgments: Frame) -> pa.Table:
        """Return what `score` does, in memory, for every engine on every judged query."""
        keys = collect(lists.select(["engine", "query_id", "repeats"]))
        for run in total(keys.drop_columns("query_id"), ["engine"]).to_pylist():
            warn_of_repeats(run["engine"], run["repeats"])
        if len(total(keys, ["engine", "query_id"])) < len(keys):
            raise same_engine_twice()
        lacking = unanswered(keys, collect(total(judgments.select(["query_id"]), ["query_id"])))
        if len(lacking):
            lists = union([lists, frames.like(lists, lacking)])
        return collect(self.score(lists, {JUDGMENTS: judgments}))

    def values(self, scored_runs: pa.Table) -> Values:
        """Return the values in what `score_runs` gave, with engines and queries by name."""
        rows, cube = self.read(scored_runs)
        order = pc.sort_indices(rows, [("engine", "ascending"), ("query_id", "ascending")])
        engines, query_ids = (pc.unique(rows[key]).sort() for key in ("engine", "query_id"))
        values = cube[order.to_numpy(), 0].T.reshape(-1, len(engines), len(query_ids))
        return Values(self.measures, engines.to_pylist(), query_ids, values)

    def read(self, scored: pa.Table) -> tuple[pa.Table, Floats]:
        """Return one row per query, reference, segment and engine, and its three scores.

        They are a cube of rows by (value, value with plausible grades, judged share) by measures.
        """
        rows = per_segment(scored, "query_id", ["reference"])
        sums = np.stack([rows[name].to_numpy() for name in self._columns], axis=1)
        means = sums / rows["weight"].to_numpy()[:, None]
        return rows.select([*_KEYS, "group", "searches"]), means.reshape(len(rows), 3, -1)

    def query_values(self, scored: Frame) -> Frame:
        """Return one row per engine, query, reference and measure."""

        def kernel(batch: pa.Table) -> pa.Table:
            rows, cube = self.read(batch)
            chosen = np.flatnonzero(pc.equal(rows["segment"], WHOLE).to_numpy())
            rows = rows.take(np.repeat(chosen, len(self.measures)))
            which = np.tile(np.arange(len(self.measures)), len(chosen))
            rows = rows.append_column("measure", pa.array(self.names).take(which))
            return rows.append_column("value", pa.array(cube[chosen, 0].ravel()))

        return frames.apply(kernel, scored, QUERY_VALUES)

    @property
    def names(self) -> list[str]:
        """The measures' names."""
        return [measure.name for measure in self.measures]

    @property
    def _columns(self) -> list[str]:
        kinds = ("value", "plausible", "judged")
        return [f"{kind}_{number}" for kind in kinds for number in range(len(self.measures))]

    @property
    def _schema(self) -> pa.Schema:
        numbers = dict.fromkeys(["weight", *self._columns], pa.float64())
        return pa.schema(dict.fromkeys(_KEYS, pa.string()) | {"searches": pa.int64()} | numbers)

    def _sums(self, lists: pa.Table, references: Mapping[str, Reference]) -> pa.Table:
        """Sum the scores of lists with equal keys, each weighted by its searches."""
        for name in {"segment", "searches"} - set(lists.column_names):
            lists = lists.append_column(name, pa.nulls(len(lists), self._schema.field(name).type))
        parts = [self._schema.empty_table()]
        for name, reference in references.items():
            rows, query = reference.cover(lists)
            if len(rows):
                judged = reference.judge(rows["doc_ids"], query, reach(self.measures))
                weight = rows["searches"].fill_null(1).to_numpy().astype(float)
                scores = dict(zip(self._columns, self._scores(judged) * weight, strict=True))
                keys = {key: rows[key] for key in ("query_id", "segment", "engine", "searches")}
                keys["reference"] = pa.repeat(name, len(rows))
                parts.append(pa.table(keys | {"weight": weight} | scores, self._schema))
        return total(pa.concat_tables(parts), _KEYS)

    def _scores(self, lists: JudgedLists) -> Floats:
        depths = {top_depth(measure) for measure in self.measures}
        filled = {depth: with_plausible_grades(lists, depth) for depth in depths}
        scores = np.empty((3, len(self.measures), len(lists)))
        for number, measure in enumerate(self.measures):
            top, guessed = lists.top(top_depth(measure)), filled[top_depth(measure)]
            exact = measure.definition.of_judging or measure.arguments.get("judged_only")
            scores[:2, number] = measure(lists)
            if not exact and guessed is not lists:
                scores[1, number] = measure(guessed)
            # An empty list leaves nothing to judge.
            scores[2, number] = np.where(top.lengths, top.count() / np.maximum(top.lengths, 1), 1)
        return scores.reshape(-1, len(lists))


def unpack(rows: pa.Table, column: str) -> Reference:
    """Return the reference whose judgments stand beside each list."""
    _, firsts = np.unique(encode(rows["query_id"])[0], return_index=True)
    queries = rows.select(["query_id", column]).take(firsts).drop_null()
    pairs, offsets = flatten(queries[column])
    grades = pairs.field("grade").to_numpy()
    return Reference(whole(queries["query_id"]), pairs.field("doc_id"), grades, offsets)

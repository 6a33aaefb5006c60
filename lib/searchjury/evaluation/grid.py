"""Runs in memory: every engine on every judged query."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from searchjury.arrays import Floats
from searchjury.evaluation.checks import no_shared_query, same_engine_twice, warn_of_repeats
from searchjury.evaluation.reference import Reference
from searchjury.measures import JudgedLists, Measure

WHOLE = "all"


@dataclass(frozen=True)
class Grid:
    """One list per engine and judged query, engine by engine. An unanswered query's is empty."""

    engines: list[str]
    query_ids: pa.Array
    lists: JudgedLists

    @classmethod
    def of(cls, runs: pa.Table, judgments: pa.Table, depth: int | None = None) -> "Grid":
        """Judge ranked lists down to this depth."""
        warn_of_repeats(runs)
        reference = Reference.of(judgments)
        engines, queries = pc.unique(runs["engine"]), len(reference.query_ids)
        covered, query = reference.cover(runs)
        engine = pc.index_in(covered["engine"], engines).to_numpy().astype(np.int64)
        for stranger in np.flatnonzero(np.bincount(engine, minlength=len(engines)) == 0):
            asked = runs["query_id"].filter(pc.equal(runs["engine"], engines[stranger]))
            raise no_shared_query(engines[stranger].as_py(), asked, reference.query_ids)
        judged, cell = reference.judge(covered["doc_ids"], query, depth), engine * queries + query
        if np.bincount(cell).max() > 1:
            raise same_engine_twice()
        order = np.argsort(cell)
        judged, cell = judged.take(order), cell[order]
        lengths = np.zeros(len(engines) * queries, dtype=np.int64)
        lengths[cell] = judged.lengths
        query = np.tile(np.arange(queries), len(engines))
        lists = JudgedLists(
            lengths, cell[judged.owner], judged.rank, judged.grade, query, judged.ideal
        )
        return cls(engines.to_pylist(), reference.query_ids, lists)

    def values(self, measures: Sequence[Measure]) -> "Values":
        """Score every list."""
        cube = np.array([measure(self.lists) for measure in measures])
        return Values(
            measures,
            self.engines,
            self.query_ids,
            cube.reshape(len(measures), len(self.engines), -1),
        )


@dataclass(frozen=True)
class Values:
    """A cube of measures by engines by queries."""

    measures: Sequence[Measure]
    engines: list[str]
    query_ids: pa.Array
    cube: Floats

    def overall(self) -> Floats:
        """Return the figures for all queries, as measures by engines."""
        pairs, queries = zip(self.measures, self.cube, strict=True), len(self.query_ids)
        return np.array([m.from_total(m.to_average(values).sum(1), queries) for m, values in pairs])

    def columns(self, per_query: bool) -> dict[str, np.ndarray]:
        """Return engine, query_id, measure and value. Each engine ends with the query `all`."""
        cube, query_ids = self.overall()[:, :, None], [WHOLE]
        if per_query:
            order = pc.sort_indices(self.query_ids).to_numpy()
            cube = np.concatenate([self.cube[:, :, order], cube], axis=2)
            query_ids = [*self.query_ids.take(order).to_pylist(), WHOLE]
        cube = cube.transpose(1, 2, 0)
        labels = (self.engines, query_ids, [measure.name for measure in self.measures])
        places = np.unravel_index(np.arange(cube.size), cube.shape)
        engine, query_id, name = (
            np.array(of, object)[at] for of, at in zip(labels, places, strict=True)
        )
        return {"engine": engine, "query_id": query_id, "measure": name, "value": cube.ravel()}

    def nested(self, per_query: bool) -> dict[str, Any]:
        """Return `columns` as dicts by engine, then by query if asked for, then by measure."""
        by_engine: dict[str, Any] = {}
        columns = (column.tolist() for column in self.columns(per_query).values())
        for engine, query_id, name, value in zip(*columns, strict=True):
            own = by_engine.setdefault(engine, {})
            (own.setdefault(query_id, {}) if per_query else own)[name] = value
        return by_engine


def reach(measures: Sequence[Measure], limit: int | None = None) -> int | None:
    """Return the last rank that bears on any of the measures, within the limit, if there is one."""
    deepest = max(measure.reach or np.inf for measure in measures)
    return limit if deepest > (limit or 1e18) else int(deepest)

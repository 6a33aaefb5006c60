"""Runs and judgments as callers hold them: in files, dicts, pandas, Arrow or Spark."""

from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from itertools import pairwise
from os import PathLike
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from searchjury import frames, relational
from searchjury.arrays import Floats, Ints, whole
from searchjury.columns import Values, as_ids, as_numbers, grouped, id_list, id_stretches
from searchjury.errors import InputError
from searchjury.evaluation.checks import same_engine_twice
from searchjury.evaluation.reference import Reference
from searchjury.formats import read_judgments, read_runs
from searchjury.formats.fields import NATIVE
from searchjury.formats.state import settle
from searchjury.lists import Results, Run, rank_lists, repeats
from searchjury.relational import Frame
from searchjury.text import fold_all

UNNAMED = "run"
LISTS = pa.schema(
    {
        "engine": pa.string(),
        "query_id": pa.string(),
        "doc_ids": pa.list_(pa.string()),
        "scores": pa.list_(pa.float64()),
        "repeats": pa.int64(),
    }
)
JUDGMENTS = pa.schema({"query_id": pa.string(), "doc_id": pa.string(), "grade": pa.float64()})


def as_lists(runs: Any) -> Frame:
    """Return one row per ranked list (`LISTS`): a Spark frame for Spark's, else an Arrow table.

    A run is a path, a frame or a list of records with a row per result, `{query: {doc: score}}`
    or `{query: [doc, ...]}`. Several are a frame with `engine`, a list, or `{engine: run}`.
    What `read_runs` returns is taken as it is.
    """
    return relational.union([_table(part) for part in _parts(runs)])


def as_runs(runs: Any) -> list[Run]:
    """Return what `as_lists` does as one `Run` per engine, for runs that are not in Spark."""
    parts = _parts(runs)
    found = [run for part in parts for run in ([part] if isinstance(part, Run) else _split(part))]
    if len({run.engine for run in found}) == len(found):
        return found
    return _split(relational.union([_table(part) for part in parts]))


def as_judgments(judgments: Any) -> Frame:
    """Return one row per judged pair (`JUDGMENTS`). Several grades of a pair give their median.

    Judgments are a path, a frame or a list of records, or `{query: {doc: grade}}`.
    """
    if not frames.is_spark(judgments):
        return as_reference(judgments).rows()
    from pyspark.sql import functions as F

    def graded(rows: pa.Table) -> pa.Table:
        return _graded(*_by_query(_by_name(rows), "grade")).rows()

    rows = frames.apply(graded, _columns(judgments, "judgments"), JUDGMENTS)
    return rows.groupBy("query_id", "doc_id").agg(F.median("grade").alias("grade"))


def as_reference(judgments: Any) -> Reference:
    """Return what `as_judgments` does, in memory and packed per query."""
    if _is_paths(judgments):
        return Reference.of(read_judgments(judgments))
    if frames.is_spark(judgments):
        return Reference.of(relational.collect(as_judgments(judgments)))
    if _is_nested(judgments, "judgments"):
        given = _graded(*_unnest(judgments, "grade", np.ones_like))
    else:
        given = _graded(*_by_query(_columns(judgments, "judgments"), "grade"))
    if repeats(given.doc_ids, given.offsets).any():
        return Reference.of(settle("judgments", given.rows()))
    return given


def kind_of(runs: Any) -> Any:
    """Return the object whose kind an answer takes: the runs, or the first of several."""
    named = _named_runs(runs)
    return runs if named is None else next(iter(named.values()))


def is_table(run: Any) -> bool:
    """Tell a frame, a dict of columns or a list of records from a path or a dict by query."""
    return not _is_paths(run) and not _is_nested(run, "runs")


def is_one_dict(runs: Any) -> bool:
    """Tell whether this is one run with no name, as a dict by query."""
    return _is_nested(runs, "runs") and _named_runs(runs) is None


def _is_paths(data: Any) -> bool:
    several = isinstance(data, list | tuple) and len(data) > 0
    return isinstance(data[0] if several else data, str | PathLike)


def _is_nested(data: Any, kind: str) -> bool:
    """Tell a dict by query or by engine from a dict of columns."""
    return isinstance(data, Mapping) and (len(data) > 20 or bool(_find(kind, tuple(data))[1]))


def _named_runs(runs: Any) -> Mapping[str, Any] | None:
    def is_run(data: Any) -> bool:
        if isinstance(data, Mapping):
            return isinstance(next(iter(data.values()), None), Mapping | list | tuple)
        return isinstance(data, str | PathLike) or hasattr(data, "columns")

    if isinstance(runs, list | tuple) and runs and is_run(runs[0]) and not _is_paths(runs):
        return {f"{UNNAMED}{number}": run for number, run in enumerate(runs, 1)}
    if _is_nested(runs, "runs") and any(map(is_run, runs.values())):
        return {str(engine): run for engine, run in runs.items()}
    return None


def _parts(runs: Any) -> list[Run | Frame]:
    """Return the runs piece by piece: as `LISTS` from files and Spark, and else as they stand."""
    named = _named_runs(runs)
    if named is None:
        return _read(runs, None)
    return [part for engine, run in named.items() for part in _read(run, engine)]


def _read(run: Any, engine: str | None) -> list[Run | Frame]:
    name = UNNAMED if engine is None else engine
    if _is_paths(run) or (isinstance(run, pa.Table) and run.column_names == LISTS.names):
        lists = read_runs(run) if _is_paths(run) else run
        if engine is None:
            return [lists]
        if len(pc.unique(lists["engine"])) > 1:
            raise InputError(f'the run "{name}" holds several engines')
        return [lists.set_column(0, "engine", pa.repeat(name, len(lists)))]
    if _is_nested(run, "runs"):
        return [_run(name, "score", *_unnest(run, "score", np.negative))]
    columns = _columns(run, "runs")
    if not frames.is_spark(columns):
        return _runs(columns, name)
    if "query_id" not in columns.columns:
        raise InputError("runs in Spark need a query_id column")
    keys = [key for key in ("engine", "query_id") if key in columns.columns]

    def ranked(gathered: pa.Table) -> pa.Table:
        runs = _runs(_by_name(relational.scatter(gathered, keys)), name)
        return pa.concat_tables(map(_table, runs))

    return [frames.apply(ranked, relational.gather(columns, keys), LISTS)]


def _runs(columns: Mapping[str, Values], name: str) -> list[Run]:
    """Return the run of each engine in these columns."""
    field = "score" if "score" in columns else "rank"
    if "engine" not in columns or len(columns[field]) == 0:
        return [_run(name, field, *_by_query(columns, field))]
    others = {key: values for key, values in columns.items() if key != "engine"}
    engines, offsets, others = grouped(*id_stretches(columns["engine"], "engine"), others)
    return [
        run
        for engine, (start, end) in zip(engines, pairwise(offsets), strict=True)
        for run in _runs({key: values[start:end] for key, values in others.items()}, engine)
    ]


def _run(engine: str, field: str, query_ids: list[str], results: Results) -> Run:
    doc_ids, offsets, scores = results
    if len(query_ids) == 0:
        raise InputError(f'the run "{engine}" has no results')
    if missing := np.count_nonzero(np.isnan(scores)):
        raise InputError(f"{field} is missing or not a number in {missing} of {len(scores)} rows")
    return Run(engine, query_ids, Results(doc_ids, offsets, -scores if field == "rank" else scores))


def _graded(query_ids: list[str], results: Results) -> Reference:
    """Return the judgments that have a grade. As in a file, a blank one is not judged yet."""
    doc_ids, offsets, grades = results
    given = Reference(pa.array(query_ids, pa.string()), whole(doc_ids), grades, offsets)
    if np.isfinite(grades).all() and (offsets[1:] > offsets[:-1]).all():
        return given
    if np.isinf(grades).any():
        raise InputError("a grade is not a finite number")
    return Reference.of(given.rows().filter(~np.isnan(grades)))


def _table(part: Run | Frame) -> Frame:
    if not isinstance(part, Run):
        return part
    keys = {"engine": pa.repeat(part.engine, len(part.query_ids)), "query_id": part.query_ids}
    return rank_lists(pa.table(keys), part.results)


def _split(lists: pa.Table) -> list[Run]:
    """Return each engine's run in rows of `LISTS`."""
    columns = _by_name(lists.select(["query_id", "doc_ids", "repeats"]))
    engines, offsets, columns = grouped(*id_stretches(lists["engine"], "engine"), columns)
    runs = []
    for engine, (start, end) in zip(engines, pairwise(offsets), strict=True):
        query_ids, doc_ids, dropped = (values[start:end] for values in columns.values())
        if len(pc.unique(query_ids)) < len(query_ids):
            raise same_engine_twice()
        runs.append(
            Run(engine, query_ids.to_pylist(), Results.of(doc_ids), pc.sum(dropped).as_py())
        )
    return runs


def _by_query(columns: Mapping[str, Values], field: str) -> tuple[list[str], Results]:
    """Return the queries, and their documents with the numbers in this field."""
    key = "query_id" if "query_id" in columns else "query"
    ids, offsets = id_stretches(columns[key], key)
    ids = ids if key == "query_id" else fold_all(pa.array(ids, pa.string())).to_pylist()
    return _lists(ids, offsets, columns["doc_id"], as_numbers(columns[field], field))


def _unnest(nested: Mapping[Any, Any], field: str, of_rank: Callable) -> tuple[list[str], Results]:
    """Return what `_by_query` does for dicts by document, or for lists, which `of_rank` numbers."""
    doc_ids: list[Any] = []
    numbers: list[Any] = []
    offsets = [0]
    for group in nested.values():
        if isinstance(group, dict | Mapping):
            numbers += group.values()
        elif isinstance(group, list | tuple):
            numbers += of_rank(np.arange(1, len(group) + 1)).tolist()
        else:
            raise InputError("each query must have a dict by document, or a list of documents")
        doc_ids += group
        offsets.append(len(doc_ids))
    query_ids = id_list(list(nested), "query_id")
    return _lists(query_ids, np.array(offsets), doc_ids, as_numbers(numbers, field))


def _lists(
    ids: list[str], offsets: Ints, doc_ids: Values, numbers: Floats
) -> tuple[list[str], Results]:
    columns = {"doc_id": as_ids(doc_ids, "doc_id"), "number": numbers}
    query_ids, offsets, columns = grouped(ids, offsets, columns)
    return query_ids, Results(columns["doc_id"], offsets, columns["number"])


@lru_cache(maxsize=64)
def _find(kind: str, names: tuple[Any, ...]) -> tuple[dict[str, str], list[str]]:
    """Return the column of each field to be read, and the required fields that have none."""
    found = NATIVE[kind].find(name for name in names if isinstance(name, str))
    if kind == "judgments" and "score" in names:
        found.setdefault("grade", ["score"])
    for better, worse in ("query_id", "query"), ("score", "rank"):
        if better in found:
            found.pop(worse, None)
    return {field: columns[0] for field, columns in found.items()}, NATIVE[kind].missing(found)


def _columns(data: Any, kind: str) -> Any:
    """Return the columns under their native names: as a Spark frame, or else as a dict."""
    is_pandas, is_spark = frames.is_pandas(data), frames.is_spark(data)
    if not (is_pandas or is_spark):
        if (
            isinstance(data, Iterable)
            and not isinstance(data, Mapping)
            and not hasattr(data, "schema")
        ):
            data = [row._asdict() if hasattr(row, "_asdict") else row for row in data]
        data = frames.to_arrow(data)
    names = data.columns.tolist() if is_pandas else data.schema.names
    found, missing = _find(kind, tuple(names))
    if missing:
        raise InputError(f"the {kind} have no column for {', '.join(missing)}; they have {names}")
    if is_spark:
        return data.select([data[name].alias(field) for field, name in found.items()])
    return {field: data[name].values if is_pandas else data[name] for field, name in found.items()}


def _by_name(rows: pa.Table) -> dict[str, Values]:
    return dict(zip(rows.column_names, rows.columns, strict=True))

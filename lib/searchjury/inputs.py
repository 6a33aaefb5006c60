"""Runs and judgments as callers hold them: in files, dicts, pandas, Arrow or Spark."""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from itertools import chain
from os import PathLike
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from searchjury import frames, relational
from searchjury.arrays import Column, Floats, Ints, offsets_of, owners, whole
from searchjury.errors import InputError
from searchjury.formats import read_judgments, read_runs
from searchjury.formats.fields import NATIVE
from searchjury.formats.state import settle
from searchjury.lists import group_rows, rank_lists, rank_results, repeats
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
    named = _named_runs(runs)
    if named is None:
        return _run(runs, None)
    return relational.union([_run(run, engine) for engine, run in named.items()])


def as_judgments(judgments: Any) -> Frame:
    """Return one row per judged pair (`JUDGMENTS`). Several grades of a pair give their median.

    Judgments are a path, a frame or a list of records, or `{query: {doc: grade}}`.
    """
    if _is_paths(judgments):
        return read_judgments(judgments)
    if _is_nested(judgments, "judgments"):
        query_ids, doc_ids, grades, offsets = _unnest(judgments, np.ones_like)
        return _settled(
            {"query_id": query_ids.take(owners(offsets)), "doc_id": doc_ids, "grade": grades}
        )
    columns = _columns(judgments, "judgments")
    if not frames.is_spark(columns):
        return _settled(columns)
    from pyspark.sql import functions as F

    graded = frames.apply(lambda rows: _graded(_by_name(rows)), columns, JUDGMENTS)
    return graded.groupBy("query_id", "doc_id").agg(F.median("grade").alias("grade"))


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
    return isinstance(data, Mapping) and (
        len(data) > 20 or bool(NATIVE[kind].missing(_find(kind, tuple(data))))
    )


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


def _run(run: Any, engine: str | None) -> Frame:
    name = UNNAMED if engine is None else engine
    if _is_paths(run) or (isinstance(run, pa.Table) and run.column_names == LISTS.names):
        lists = read_runs(run) if _is_paths(run) else run
        if engine is None:
            return lists
        if len(pc.unique(lists["engine"])) > 1:
            raise InputError(f'the run "{name}" holds several engines')
        return _with_engine(lists.drop_columns("engine"), name)
    if _is_nested(run, "runs"):
        query_ids, doc_ids, scores, offsets = _unnest(run, np.negative)
        if len(query_ids) == 0 or len(pc.unique(query_ids)) < len(query_ids):
            raise InputError(
                f'the run "{name}" is empty, or has a query both as text and as number'
            )
        ids, scores = _ids(doc_ids, "doc_id"), _scores(scores, "score")
        return _with_engine(
            rank_lists(pa.table({"query_id": query_ids}), ids, scores, offsets), name
        )
    columns = _columns(run, "runs")
    if not frames.is_spark(columns):
        return _ranked(columns, name)
    if "query_id" not in columns.columns:
        raise InputError("runs in Spark need a query_id column")
    keys = [key for key in ("engine", "query_id") if key in columns.columns]
    return frames.apply(
        lambda rows: _ranked(_by_name(relational.scatter(rows, keys)), name),
        relational.gather(columns, keys),
        LISTS,
    )


def _with_engine(lists: pa.Table, name: str) -> pa.Table:
    return lists.add_column(0, "engine", pa.repeat(name, len(lists)))


def _unnest(nested: Mapping[Any, Any], of_rank: Any) -> tuple[pa.Array, list[Any], Any, Ints]:
    """Return the queries, and the documents, numbers and offsets of each query's dict or list."""
    groups = list(nested.values())
    if not all(isinstance(group, Mapping | list | tuple) for group in groups):
        raise InputError("each query must have a dict by document, or a list of documents")
    offsets = offsets_of(np.array([len(group) for group in groups], dtype=np.int64))
    numbers = chain.from_iterable(
        group.values()
        if isinstance(group, Mapping)
        else of_rank(np.arange(1, len(group) + 1)).tolist()
        for group in groups
    )
    queries = whole(_ids(list(nested), "query_id"))
    return queries, list(chain.from_iterable(groups)), list(numbers), offsets


@lru_cache(maxsize=64)
def _find(kind: str, names: tuple[Any, ...]) -> dict[str, str]:
    found = NATIVE[kind].find(name for name in names if isinstance(name, str))
    if kind == "judgments" and "score" in names:
        found.setdefault("grade", ["score"])
    return {field: columns[0] for field, columns in found.items()}


def _columns(data: Any, kind: str) -> Any:
    """Return the columns under their native names: as a Spark frame, or else as a dict."""
    if frames.is_pandas(data):
        names = data.columns.tolist()
    elif frames.is_spark(data):
        names = data.columns
    else:
        if (
            isinstance(data, Iterable)
            and not isinstance(data, Mapping)
            and not hasattr(data, "schema")
        ):
            data = [row._asdict() if hasattr(row, "_asdict") else row for row in data]
        data = frames.to_arrow(data)
        names = data.column_names
    found = _find(kind, tuple(names))
    if missing := NATIVE[kind].missing(found):
        raise InputError(f"the {kind} have no column for {', '.join(missing)}; they have {names}")
    found = {f: name for f, name in found.items() if f != "query" or "query_id" not in found}
    if frames.is_spark(data):
        return data.select([data[name].alias(field) for field, name in found.items()])
    columns = {field: data[name] for field, name in found.items()}
    # Arrow converts an array sooner than the Series around it.
    return {field: c.values if frames.is_pandas(data) else c for field, c in columns.items()}


def _by_name(rows: pa.Table) -> dict[str, Column]:
    return dict(zip(rows.column_names, rows.columns, strict=True))


def _ranked(columns: Mapping[str, Any], name: str) -> pa.Table:
    scored = "score" in columns
    scores = _scores(columns["score"], "score") if scored else -_scores(columns["rank"], "rank")
    if len(scores) == 0:
        raise InputError(f'the run "{name}" has no results')
    keys = {"engine": _keys(columns["engine"], "engine")} if "engine" in columns else {}
    keys["query_id"] = _query_ids(columns)
    results = pa.table(keys | {"doc_id": _ids(columns["doc_id"], "doc_id"), "score": scores})
    lists = rank_results(results, list(keys))
    return lists if "engine" in keys else _with_engine(lists, name)


def _graded(columns: Mapping[str, Any]) -> pa.Table:
    """Return the rows that have a grade. As in a file, a blank one is not judged yet."""
    grades = _numbers(columns["grade"], "grade")
    rows = pa.table(
        [_query_ids(columns), _ids(columns["doc_id"], "doc_id"), grades], schema=JUDGMENTS
    )
    if np.isinf(grades).any():
        raise InputError("a grade is not a finite number")
    return rows.filter(~np.isnan(grades)) if np.isnan(grades).any() else rows


def _settled(columns: Mapping[str, Any]) -> pa.Table:
    rows = _graded(columns)
    offsets, order = group_rows(rows, ["query_id"])
    distinct = order is None and not repeats(whole(rows["doc_id"]), offsets).any()
    return rows if distinct else settle("judgments", rows)


def _query_ids(columns: Mapping[str, Any]) -> Column:
    if "query_id" in columns:
        return _keys(columns["query_id"], "query_id")
    return fold_all(_keys(columns["query"], "query"))


def _keys(values: Any, field: str) -> Column:
    """Return ids that come in long stretches. Each stretch of one object is converted once."""
    if not (isinstance(values, np.ndarray) and values.dtype == object and len(values)):
        return _ids(values, field)
    objects = np.frombuffer(values.tobytes(), np.intp)
    offsets = np.concatenate([[0], (objects[1:] != objects[:-1]).nonzero()[0] + 1, [len(values)]])
    return _ids(values[offsets[:-1]], field).take(owners(offsets))


def _arrow(values: Any) -> Column:
    return values if isinstance(values, Column) else pa.array(values, from_pandas=True)


def _ids(values: Any, field: str) -> Column:
    """Return ids as text. Whole numbers are ids too."""
    try:
        try:
            ids = _arrow(values)
        except (pa.ArrowException, OverflowError):
            ids = _arrow([str(v) if isinstance(v, int | np.integer) else v for v in values])
        ids = ids.cast(pa.int64()) if pa.types.is_floating(ids.type) else ids
        ids = ids if ids.type == pa.string() else ids.cast(pa.string())
    except pa.ArrowException as error:
        raise InputError(f"{field} must be text or whole numbers: {error}") from error
    if ids.null_count:
        raise InputError(
            f"some {field} is missing; pandas keeps ids such as NA and 007 if it reads them with "
            "dtype=str, keep_default_na=False"
        )
    return ids


def _numbers(values: Any, field: str) -> Floats:
    if isinstance(values, np.ndarray) and values.dtype.kind in "fiub":
        return values.astype(float, copy=False)
    try:
        numbers = whole(_arrow(values)).cast(pa.float64(), safe=False)
    except (pa.ArrowException, OverflowError) as error:
        raise InputError(f"{field} must be numbers: {error}") from error
    return numbers.to_numpy(zero_copy_only=False)


def _scores(values: Any, field: str) -> Floats:
    scores = _numbers(values, field)
    if missing := np.count_nonzero(np.isnan(scores)):
        raise InputError(f"{field} is missing or not a number in {missing} of {len(scores)} rows")
    return scores

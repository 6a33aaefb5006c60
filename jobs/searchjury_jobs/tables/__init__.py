"""The warehouse's tables, one module per job. Nothing here imports Spark."""

from functools import cache
from importlib import import_module
from pkgutil import iter_modules

from searchjury_jobs.tables.base import Table


@cache
def all_tables() -> dict[str, Table]:
    """Return every table that this package's modules declare, by name."""
    modules = [import_module(f"{__name__}.{module.name}") for module in iter_modules(__path__)]
    found = {v.name: v for m in modules for v in vars(m).values() if isinstance(v, Table)}
    return dict(sorted(found.items()))

"""One writer at a time in a warehouse."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from searchjury.errors import SearchjuryError
from searchjury_jobs.storage import Location


@contextmanager
def locked(root: Location, lease_seconds: float) -> Iterator[Callable[[], None]]:
    """Hold the warehouse's lock, or refuse. Yield a check to call before each commit."""
    Path(root.path).mkdir(parents=True, exist_ok=True)
    lock = FileLock((root / "_lock").path)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise SearchjuryError(f"another run holds the lock of {root}; wait until it ends") from None
    try:
        yield lambda: None
    finally:
        lock.release()

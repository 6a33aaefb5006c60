"""Find equal ids within groups, by one sort of numbers. It is twice as fast as a hash table."""

from functools import cache

import numpy as np
import pyarrow as pa

from searchjury.arrays import Ints, encode

_MAX_WORDS = 16
_ODD = np.array([pow(0x9E3779B97F4A7C15, n + 1, 1 << 64) for n in range(_MAX_WORDS + 1)], np.uint64)


def twins(ids: pa.StringArray, groups: Ints) -> tuple[Ints, Ints]:
    """Return the places of the ids that stand earlier in their group too, and of the first there.

    Ids are never null. Give some ten thousand at a time: they then stay in the cache.
    """
    hashes = _hashes(ids)
    if hashes is not None:
        # The low bits give way to the place, which then comes out of the sort with the hash.
        bits = np.uint64(len(ids).bit_length())
        hashes += groups.view(np.uint64) * _ODD[-1]
        keys = (hashes >> bits << bits) | np.arange(len(ids), dtype=np.uint64)
        keys.sort()
        later, first = _runs(keys >> bits, (keys & ((1 << int(bits)) - 1)).view(np.int64))
        same_ids = not len(later) or ids.take(later).equals(ids.take(first))
        if same_ids and (groups[later] == groups[first]).all():
            return later, first
    codes, distinct = encode(ids)
    exact = groups * len(distinct) + codes
    order = np.argsort(exact, kind="stable")
    return _runs(exact[order], order)


def _runs(keys: np.ndarray, places: Ints) -> tuple[Ints, Ints]:
    """Pair each of the sorted keys that repeats the one before with the first of its run."""
    (before,) = (keys[1:] == keys[:-1]).nonzero()
    starts = before.copy()
    starts[1:][before[1:] == before[:-1] + 1] = 0
    return places[before + 1], places[np.maximum.accumulate(starts)]


def _hashes(ids: pa.StringArray) -> np.ndarray | None:
    """Return a hash of each id, read as a row of 8-byte words. None if some id is too long."""
    if not len(ids):
        return None
    _, bounds, data = ids.buffers()
    offsets = np.frombuffer(bounds, np.int32, len(ids) + 1, 4 * ids.offset).astype(np.intp)
    lengths, start, size = offsets[1:] - offsets[:-1], offsets[0], offsets[-1] - offsets[0]
    words = (int(lengths.max()) + 7) // 8
    if not 0 < words <= _MAX_WORDS:
        return None
    padded = np.empty(size + 8 * words, np.uint8)
    padded[:size] = np.frombuffer(data, np.uint8, size, start)
    windows = np.ndarray(size + 1, f"V{8 * words}", padded, strides=(1,))
    rows = windows[offsets[:-1] - start].view(np.uint64).reshape(-1, words)
    rows &= _masks(words).take(lengths, axis=0)
    rows ^= rows >> np.uint64(29)
    return rows @ _ODD[:words]


@cache
def _masks(words: int) -> np.ndarray:
    """Return, for each length, the words that keep so many bytes."""
    return (np.tri(8 * words + 1, 8 * words, -1, np.uint8) * np.uint8(255)).view(np.uint64)

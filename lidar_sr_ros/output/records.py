"""Point records of any type, copied and filled in by one compiled loop.

Numba would compile anew for each driver's record type, so the loop reads the type from a table.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from lidar_sr_ros.cloud.codec import as_bytes, fields_of
from lidar_sr_ros.support.jit import compiled

WORD = 4  # bytes, of which a record must have a whole number


class _Places(NamedTuple):
    offsets: np.ndarray
    sizes: np.ndarray
    floats: np.ndarray


@lru_cache(32)
def _places(kind: np.dtype, names: tuple[str, ...]) -> _Places:
    fields = [fields_of(kind)[name] for name in names]
    return _Places(
        np.array([offset for _, offset in fields], np.int64),
        np.array([each.itemsize for each, _ in fields], np.int64),
        np.array([each.kind == "f" for each, _ in fields], bool),
    )


@compiled
def _write_field(line: np.ndarray, values: np.ndarray, places: _Places, field: int) -> None:
    """Write one field into a line of records, which are given as bytes."""
    count = np.uint64(len(values))
    step = np.uint64(len(line) // len(values))
    size = places.sizes[field]
    own = line[places.offsets[field] :]
    if size == 1:
        for i in range(count):
            own[i * step] = np.int32(values[i])
    elif size == 2:
        halves = own[: len(own) // 2 * 2].view(np.uint16)
        for i in range(count):
            halves[i * (step >> np.uint64(1))] = np.int32(values[i])
    else:
        words = own[: len(own) // WORD * WORD].view(np.uint32)
        step >>= np.uint64(2)
        if places.floats[field] and size == WORD:
            bits = values.view(np.uint32)
        elif places.floats[field]:
            bits = values.astype(np.float64).view(np.uint32)
        else:
            bits = values.astype(np.int64).view(np.uint32)
        stride = np.uint64(len(bits) // len(values))
        for part in range(np.uint64(size // WORD)):
            for i in range(count):
                words[i * step + part] = bits[i * stride + part]


@compiled
def _fill(
    table: np.ndarray,
    source: np.ndarray,
    values: np.ndarray,
    places: _Places,
    numbers: np.ndarray,
    rings: _Places,
    out: np.ndarray,
) -> None:
    beams, scale, width = source.shape
    words = np.uint64(out.shape[1] // width // WORD)
    records = table.view(np.uint32)
    number = np.empty(width, np.float32)
    for row in range(beams * scale):
        beam, new = divmod(row, scale)
        line = out[row]
        copies = line.view(np.uint32)
        for i in range(np.uint64(width)):
            start = np.uint64(source[beam, new, i]) * words
            for word in range(words):
                copies[i * words + word] = records[start + word]
        for field in range(len(values) if new else 0):
            _write_field(line, values[field, beam, new - 1], places, field)
        number[:] = numbers[row]
        for field in range(len(rings.sizes)):
            _write_field(line, number, rings, field)


class Planes(NamedTuple):
    """Values for some fields of the generated points."""

    names: tuple[str, ...]
    values: np.ndarray  # (fields, H, G, W), as float32


def fill(
    out: np.ndarray,
    table: np.ndarray,
    source: np.ndarray,
    planes: Planes,
    rings: tuple[str, ...],
    numbers: np.ndarray,
) -> None:
    """Fill (H * S, W) records with those of a table that the (H, S, W) `source` names.

    The generated rows then get the `planes`, and every row its number in the fields `rings`.
    """
    places = _places(table.dtype, planes.names)
    lines = as_bytes(out).reshape(len(out), -1)
    _fill(
        as_bytes(table), source, planes.values, places, numbers, _places(table.dtype, rings), lines
    )

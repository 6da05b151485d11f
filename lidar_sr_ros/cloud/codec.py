"""Conversion between PointCloud2 messages and NumPy record arrays.

Any class with a PointCloud2's attributes serves as a message.
"""

from typing import Any

import numpy as np
from numpy.lib.recfunctions import unstructured_to_structured

from lidar_sr_ros.errors import CloudError

MAX_POINTS = 2**22
MAX_POINT_BYTES = 256
MAX_BEAMS = 256
_DATATYPES = {1: "i1", 2: "u1", 3: "i2", 4: "u2", 5: "i4", 6: "u4", 7: "f4", 8: "f8"}
_CODES = {kind: code for code, kind in _DATATYPES.items()}


def check_size(points: int, point_bytes: int) -> None:
    """Refuse an empty cloud, or one past the limits."""
    if points <= 0:
        raise CloudError("the cloud is empty")
    if points > MAX_POINTS:
        raise CloudError(f"the cloud has {points} points; the limit is {MAX_POINTS}")
    if not 0 < point_bytes <= MAX_POINT_BYTES:
        raise CloudError(f"a point takes {point_bytes} bytes; the limit is 1 to {MAX_POINT_BYTES}")


def _point_type(message: Any) -> np.dtype:
    order = ">" if message.is_bigendian else "<"
    found: dict[str, tuple[np.dtype, int]] = {}
    end = 0
    previous = ""
    for field in sorted(message.fields, key=lambda field: field.offset):
        name = field.name
        count = max(field.count, 1)
        if name in ("", "_"):  # PCL's padding
            continue
        if name in found:
            raise CloudError(f"field {name!r} is listed twice")
        if field.datatype not in _DATATYPES:
            raise CloudError(f"field {name!r} has the unknown datatype {field.datatype}")
        if field.offset < end:
            raise CloudError(f"fields {previous!r} and {name!r} overlap")
        kind = np.dtype(order + _DATATYPES[field.datatype])
        end = field.offset + kind.itemsize * count
        previous = name
        if end > message.point_step:
            raise CloudError(f"field {name!r} ends beyond the point_step of {message.point_step}")
        found[name] = (kind if count == 1 else np.dtype((kind, (count,))), field.offset)
    return point_type(found, message.point_step)


def point_type(fields: dict[str, tuple[Any, int]], itemsize: int) -> np.dtype:
    """Return the record type that has these fields, each given as (type, offset)."""
    return np.dtype(
        {
            "names": list(fields),
            "formats": [kind for kind, _ in fields.values()],
            "offsets": [offset for _, offset in fields.values()],
            "itemsize": itemsize,
        }
    )


def fields_of(kind: np.dtype) -> dict[str, tuple[np.dtype, int]]:
    """Return each field of a record type as (type, offset). This is the inverse of `point_type`."""
    return {name: (entry[0], entry[1]) for name, entry in (kind.fields or {}).items()}


def stamp_ns(header: Any) -> int:
    """Return a header's stamp in nanoseconds."""
    return int(header.stamp.sec * 10**9 + header.stamp.nanosec)


def decode(message: Any) -> np.ndarray:
    """Return a message's points as (height, width) records, without a copy."""
    height = message.height
    width = message.width
    step = message.point_step
    check_size(height * width, step)
    kind = _point_type(message)
    size = len(message.data)
    # Some drivers leave row_step unset or stale; the data's length settles it.
    row_step = (
        width * step if size == height * width * step else max(message.row_step, width * step)
    )
    if size != height * row_step:
        problem = "truncated" if size < height * row_step else "too long"
        raise CloudError(
            f"the data is {problem}: {size} bytes, where the header says {height * row_step}"
        )
    return np.ndarray((height, width), kind, message.data, strides=(row_step, step))


def describe(points: np.ndarray, field_class: Any) -> dict[str, Any]:
    """Return the PointCloud2 attributes that describe (height, width) records.

    The caller adds `header`, `data` and `is_dense`.
    """
    height, width = points.shape
    fields = [
        field_class(
            name=name,
            offset=offset,
            datatype=_CODES[kind.base.str[1:]],
            count=kind.itemsize // kind.base.itemsize,
        )
        for name, (kind, offset) in fields_of(points.dtype).items()
    ]
    return {
        "height": height,
        "width": width,
        "fields": fields,
        "is_bigendian": False,
        "point_step": points.itemsize,
        "row_step": width * points.itemsize,
    }


def as_bytes(points: np.ndarray) -> np.ndarray:
    """Return contiguous records as flat bytes, without a copy."""
    return points.reshape(-1).view(np.uint8)


def are_rings(values: np.ndarray) -> bool:
    """Return whether floats are the numbers of beams, as the fifth of nuScenes' points is."""
    return bool(np.isin(values, np.arange(MAX_BEAMS)).all() and values.any())


def _named(floats: np.ndarray) -> np.ndarray:
    """Return plain floats as records. A fifth that is no ring goes along as `extra`."""
    if floats.ndim not in (2, 3) or floats.shape[-1] not in (3, 4, 5) or floats.dtype.kind != "f":
        raise CloudError(
            f"expected floats with x, y, z and perhaps intensity and ring along the last axis, "
            f"not {floats.dtype} of shape {floats.shape}"
        )
    check_size(floats.size // floats.shape[-1], floats.itemsize)
    names = ["x", "y", "z", "intensity"][: floats.shape[-1]]
    if floats.shape[-1] == 5:
        fifth = floats[..., 4]
        names.append("ring" if are_rings(fifth[np.isfinite(fifth)]) else "extra")
    floats = floats.astype(np.promote_types(floats.dtype, np.float32), copy=False)
    records: np.ndarray = unstructured_to_structured(floats, names=names)
    return records


def as_records(points: np.ndarray) -> np.ndarray:
    """Check a cloud, and return it as little-endian 2-D records.

    It may come as records, or as floats with x, y, z and perhaps intensity and ring along the last
    axis.
    """
    points = np.asarray(points)
    if points.dtype.names is None:
        points = _named(points)
    check_size(points.size, points.itemsize)
    if points.ndim > 2:
        raise CloudError(f"expected one scan, not records of shape {points.shape}")
    fields = fields_of(points.dtype)
    for name, (kind, _) in fields.items():
        if kind.base.str[1:] not in _CODES:
            raise CloudError(f"field {name!r} has the type {kind}, which PointCloud2 cannot hold")
    for axis in "xyz":
        if axis not in fields:
            raise CloudError(f"field {axis!r} is missing; the cloud has {list(fields)}")
        if fields[axis][0].kind != "f":
            raise CloudError(f"field {axis!r} must be one float, not {fields[axis][0]}")
    little = points.dtype.newbyteorder("<")
    if points.dtype != little or not points.flags.c_contiguous:
        packed = np.zeros(points.shape, little)
        packed[...] = points
        points = packed
    return np.atleast_2d(points)

"""One scan a file: PCD, PLY, KITTI's and nuScenes' .bin, .npy, and range images."""

import io
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
from natsort import natsorted
from numpy.lib.recfunctions import repack_fields, structured_to_unstructured
from pypcd4 import MetaData, PointCloud
from pypcd4.pypcd4 import NUMPY_TYPE_TO_PCD_TYPE

from lidar_sr_ros.cloud import codec
from lidar_sr_ros.cloud.brightness import xyzi
from lidar_sr_ros.errors import CloudError
from lidar_sr_ros.recordings import range_images
from lidar_sr_ros.recordings.events import RecordedScan, Stamped, reading
from lidar_sr_ros.recordings.file_times import timed

FORMATS = ("pcd", "bin", "npy")
READABLE = (*FORMATS, "npz", "ply")
_HEADER_BYTES = 2**16
_NUSCENES = np.dtype([(name, "<f4") for name in ("x", "y", "z", "intensity", "ring")])


def _pcd_header(head: bytes) -> tuple[MetaData, int]:
    """Return a PCD header and its length, without the zero-count padding that pypcd4 refuses."""
    keys = {"count": list[str]()}
    size = 0
    for line in head.splitlines(keepends=True):
        key, *values = line.decode("utf-8-sig", "replace").split() or ["#"]
        keys[key.lower()] = values
        size = size + len(line)
        if key == "DATA":
            break
    else:
        raise CloudError("the PCD header has no DATA line")
    if keys.get("width") == ["0"]:  # some writers count only the points
        keys["width"] = keys["points"]
        keys["height"] = ["1"]
    keys["count"] = keys["count"] or ["1"] * len(keys["fields"])
    real = [count != "0" for count in keys["count"]]
    for key in ("fields", "size", "type", "count"):
        keys[key] = [value for value, keep in zip(keys[key], real, strict=True) if keep]
    return MetaData.parse_header([" ".join([key, *values]) for key, values in keys.items()]), size


def _read_pcd(path: Path) -> np.ndarray:
    with path.open("rb") as file:
        header, size = _pcd_header(file.read(_HEADER_BYTES))
        point_bytes = sum(
            size * count for size, count in zip(header.size, header.count, strict=True)
        )
        codec.check_size(header.points, point_bytes)
        file.seek(size)
        data = file.read(header.points * point_bytes * 32 + _HEADER_BYTES)
    if header.data == "ascii":
        data = b"\n".join(b" ".join(line.split()) for line in data.splitlines())
    elif (
        header.data != "binary"
        and int.from_bytes(data[4:8], "little") != header.points * point_bytes
    ):
        raise CloudError("the PCD file's compressed data is not of the size that its header says")
    points = PointCloud.from_fileobj(io.BytesIO(header.compose_header().encode() + data)).pc_data  # type: ignore[arg-type]
    if not points.size == header.points == header.width * header.height:
        raise CloudError(
            f"the PCD file is truncated or mislabelled: it has {points.size} points, "
            f"and its header says {header.points} and {header.width} x {header.height}"
        )
    names = [
        name for name in points.dtype.names or () if not name.startswith("#")
    ]  # '#...' is padding
    # PointCloud2 has no 64-bit integers.
    kinds = [
        (name, "f8" if points.dtype[name].itemsize == 8 else points.dtype[name]) for name in names
    ]
    return points[names].astype(kinds).reshape(header.height, header.width)


def _read_ply(path: Path) -> np.ndarray:
    from trimesh.exchange.ply import load_ply

    codec.check_size(path.stat().st_size // (8 * codec.MAX_POINT_BYTES) + 1, 1)
    with path.open("rb") as file:
        vertices = load_ply(file, skip_materials=True)["metadata"]["_ply_raw"]["vertex"]
    # CloudCompare puts `scalar_` before every name.
    names = {name.lower().removeprefix("scalar_"): name for name in vertices["properties"]}
    columns = [np.ravel(vertices["data"][name]) for name in names.values()]
    if len(columns[0]) != vertices["length"]:
        raise CloudError(
            f"the PLY file is truncated: it has {len(columns[0])} of {vertices['length']} points"
        )
    kind = [(name, each.dtype) for name, each in zip(names, columns, strict=True)]
    return np.rec.fromarrays(columns, kind).view(np.ndarray)


def _read_bin(path: Path) -> np.ndarray:
    """Read KITTI's four floats a point, or nuScenes' five, of which the last is a whole ring number."""
    size = path.stat().st_size
    codec.check_size(size // _NUSCENES.itemsize + bool(size), _NUSCENES.itemsize)
    if not size % _NUSCENES.itemsize:
        points = np.fromfile(path, _NUSCENES)
        if codec.are_rings(points["ring"]):
            return points
    if size % 16:
        raise CloudError(
            "the .bin file is truncated, or has neither KITTI's four float32 a point nor nuScenes' five"
        )
    return np.fromfile(path, "<f4").reshape(-1, 4)


def read(path: Path) -> np.ndarray:
    """Read a file's points as 2-D records."""
    readers: dict[str, Callable[[Path], np.ndarray]] = {
        ".pcd": _read_pcd,
        ".bin": _read_bin,
        ".ply": _read_ply,
        ".npz": range_images.read_points,
        ".npy": partial(np.load, mmap_mode="r"),
    }
    with reading(path, CloudError):
        return codec.as_records(readers[path.suffix.lower()](path))


def in_folder(folder: Path) -> list[Path]:
    """List a folder's cloud files in natural order, with 9 before 10."""
    found = (
        p
        for p in folder.iterdir()
        if p.suffix.lower()[1:] in READABLE and not p.name.startswith(".")
    )
    return natsorted(found, key=lambda path: path.name)


def as_scans(paths: list[Path]) -> Iterator[RecordedScan]:
    """Return the files as a sequence of scans, in the order of their times."""

    def stamped(path: Path, time_ns: int) -> Stamped:
        return Stamped(read(path), time_ns, "lidar")

    return (
        RecordedScan(path.stem, time_ns, partial(stamped, path, time_ns))
        for time_ns, path in timed(paths)
    )


def write(path: Path, points: np.ndarray) -> None:
    """Write (height, width) records, in the format of the path's suffix."""
    suffix = path.suffix.lower()
    points = repack_fields(points)
    with path.open("wb") as file:
        if suffix == ".bin":
            file.write(xyzi(points).tobytes())
        elif suffix == ".npy":
            plain = points.dtype.names == ("x", "y", "z", "intensity")
            np.save(file, structured_to_unstructured(points.reshape(-1)) if plain else points)
        else:
            kinds = {name: kind for name, (kind, _) in codec.fields_of(points.dtype).items()}
            header = MetaData(
                fields=tuple(kinds),
                size=tuple(kind.base.itemsize for kind in kinds.values()),
                type=tuple(NUMPY_TYPE_TO_PCD_TYPE[kind.base][0] for kind in kinds.values()),  # type: ignore[misc]
                count=tuple(kind.itemsize // kind.base.itemsize for kind in kinds.values()),
                points=points.size,
                height=points.shape[0],
                width=points.shape[1],
            )
            PointCloud(header, points.reshape(-1)).save(file)

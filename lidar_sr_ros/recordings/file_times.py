"""When the cloud files of a folder were taken: from a list beside them, or from their names."""

import re
from decimal import Decimal, InvalidOperation
from pathlib import Path

import numpy as np

from lidar_sr_ros.errors import RecordingError
from lidar_sr_ros.settings import PERIOD_NS

TIMES = "times.txt"
_LISTS = (TIMES, "timestamps.txt")
_KITTI_FOLDERS = ("data", "velodyne")  # whose list lies in the folder above
_MOST_BYTES = 2**26
_DECIMAL = re.compile(r"(\d+\.\d+)\D*$")
_SECONDS_AND_PART = re.compile(r"(?<!\d)(\d{10})[_-](\d{1,9})\D*$")
_WHOLE = re.compile(r"(\d+)\D*$")
_EPOCH_DIGITS = (13, 16, 19)  # of milliseconds, microseconds and nanoseconds since 1970
_MOST_SKIPPED = (
    5  # usual steps between two files' numbers, up to which scans are taken to be missing
)


def _nanoseconds(line: str) -> int:
    """Read seconds, or KITTI's date and time."""
    if ":" in line:
        return int(np.datetime64(line.replace(" ", "T"), "ns").astype(np.int64))
    return int(Decimal(line).scaleb(9))


def _listed(path: Path, numbers: list[int] | None, count: int) -> list[int]:
    """Read a time for each of `count` files. A longer list serves files that have its lines' `numbers`."""
    try:
        if path.stat().st_size > _MOST_BYTES:
            raise ValueError(f"it is larger than {_MOST_BYTES} bytes")
        lines = map(str.strip, path.read_text("utf-8-sig").splitlines())
        times = [_nanoseconds(line) for line in lines if line and not line.startswith("#")]
        if not all(0 <= each < 2**31 * 10**9 for each in times):
            raise ValueError("a time is negative, or too large to be in seconds")
    except (ArithmeticError, ValueError) as error:
        cause = "a line is no number" if isinstance(error, InvalidOperation) else error
        raise RecordingError(
            f"{path} must be UTF-8 text with a time in seconds on each line: {cause}"
        ) from error
    if len(times) == count:
        return times
    if numbers and max(numbers) < len(times) and len(times) > count:
        return [times[each] for each in numbers]
    raise RecordingError(
        f"{path} has {len(times)} times for {count} cloud files: mend it, or move it away"
    )


def _numbers(names: list[str]) -> list[int] | None:
    found = [_WHOLE.search(name) for name in names]
    return [int(each[1]) for each in found if each] if all(found) else None


def _in_names(names: list[str]) -> list[int] | None:
    """Return the times that the names end in, or None if they are no times."""
    if all(parted := [_SECONDS_AND_PART.search(name) for name in names]):
        digits = max(len(each[2]) for each in parted if each)
        unit = 1000 ** ((9 - digits) // 3)
        return [int(each[1]) * 10**9 + int(each[2]) * unit for each in parted if each]
    decimals = [_DECIMAL.search(name) for name in names]
    if any(decimals):
        found = [each or _WHOLE.search(name) for each, name in zip(decimals, names, strict=True)]
        return [_nanoseconds(each[1]) for each in found if each] if all(found) else None
    numbers = _numbers(names)
    if (
        numbers
        and len(digits_seen := {len(str(each)) for each in numbers}) == 1
        and digits_seen <= {*_EPOCH_DIGITS}
    ):
        return [each * 10 ** (_EPOCH_DIGITS[-1] - len(str(each))) for each in numbers]
    return None


def _by_count(numbers: list[int] | None, count: int) -> list[int]:
    """Return times a usual turn apart, with room for the few scans that the files' `numbers` skip."""
    steps = np.ones(count - 1)
    if numbers and count > 2 and (apart := np.diff(np.array(numbers, float))).min() > 0:
        turns = np.round(apart / np.median(apart)).clip(1)
        steps = np.where(turns <= _MOST_SKIPPED, turns, 1)
    return [10**9 + int(each) * PERIOD_NS for each in np.r_[0, steps.cumsum()]]


def timed(paths: list[Path]) -> list[tuple[int, Path]]:
    """Return the files, which come in their names' natural order, with their times and in time's order."""
    names = [each.stem for each in paths]
    times = _in_names(names)
    if times and len(set(times)) == len(times) and max(times) < 2**31 * 10**9:
        times, paths = map(list, zip(*sorted(zip(times, paths, strict=True)), strict=True))
    else:
        times = _by_count(_numbers(names), len(paths))
    folder = paths[0].parent.absolute()
    places = [folder, *[folder.parent] * (folder.name in _KITTI_FOLDERS)] * (len(paths) > 1)
    lists = (place / name for place in places for name in _LISTS)
    if path := next((each for each in lists if each.is_file()), None):
        times = _listed(path, _numbers(names), len(paths))
    # A stamp of 0 would count as none.
    return [(time or int(any(times)), each) for time, each in zip(times, paths, strict=True)]

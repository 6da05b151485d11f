"""3-D boxes in OpenPCDet's label format, and their overlap."""

import math
from pathlib import Path
from typing import Any, NamedTuple

from shapely import Polygon, affinity, box

from lidar_sr_ros.errors import RecordingError

_MOST_BYTES = 2**20
FORM = "x y z dx dy dz heading class"
_SMALLEST, _LARGEST = 1e-6, 1e6  # metres; a box beyond these is a misread file


class Box(NamedTuple):
    """A box's centre, its size in its own frame, and its heading about z, in metres and radians."""

    x: float
    y: float
    z: float
    dx: float
    dy: float
    dz: float
    heading: float
    kind: str
    score: float

    def footprint(self) -> Polygon:
        """Return the box's outline as seen from above."""
        plain = box(-self.dx / 2, -self.dy / 2, self.dx / 2, self.dy / 2)
        turned = affinity.rotate(plain, self.heading, (0, 0), use_radians=True)
        return affinity.translate(turned, self.x, self.y)

    def distance(self, other: "Box") -> float:
        """Return the distance between the two centres."""
        return math.dist(self[:3], other[:3])

    def iou(self, other: "Box") -> float:
        """Return the intersection over union of the two volumes."""
        height = min(self.dz, other.dz, (self.dz + other.dz) / 2 - abs(self.z - other.z))
        if height <= 0 or 2 * self.distance(other) > math.hypot(*self[3:6]) + math.hypot(
            *other[3:6]
        ):
            return 0.0
        common = self.footprint().intersection(other.footprint()).area * height
        return float(common / (math.prod(self[3:6]) + math.prod(other[3:6]) - common))


def parse(words: list[Any], *, scored: bool) -> Box:
    """Read a box from the words of `FORM`, or raise a `ValueError`."""
    if len(words) != 9 and (scored or len(words) != 8):
        raise ValueError
    x, y, z, dx, dy, dz, heading, score = numbers = [
        float(w) for w in [*words[:7], *words[8:], "1"][:8]
    ]
    if not (all(abs(each) < _LARGEST for each in numbers) and min(dx, dy, dz) > _SMALLEST):
        raise ValueError
    return Box(x, y, z, dx, dy, dz, heading, str(words[7]).casefold(), score)


def lines_of(path: Path) -> list[tuple[int, list[str]]]:
    """Return the number and the words of each line that has any, apart from comments."""
    if not path.is_file():
        raise RecordingError(f"{path} is missing: a scan without boxes needs an empty file")
    if path.stat().st_size > _MOST_BYTES:
        raise RecordingError(f"{path} is larger than the limit of {_MOST_BYTES} bytes")
    try:
        lines = path.read_text("utf-8-sig").splitlines()
    except UnicodeDecodeError:
        raise RecordingError(f"{path} is not UTF-8 text: save it as that") from None
    return [
        (n, words) for n, line in enumerate(lines, 1) if (words := line.partition("#")[0].split())
    ]


def read(path: Path, *, scored: bool) -> list[Box]:
    """Read a file with one box on each line.

    A detector's lines are `scored`: they end in its confidence.
    """
    found = []
    for number, words in lines_of(path):
        try:
            found.append(parse(words, scored=scored))
        except ValueError:
            raise RecordingError(
                f"{path}, line {number}: expected `{FORM}{' score' * scored}`, apart by spaces, "
                "with decimal points and sizes above 0"
            ) from None
    return found

"""Plain interpolation of the range image, no-returns included, as the papers compare with."""

import numpy as np

METHODS = ("bilinear", "bicubic")
MIN_RANGE, MAX_RANGE = 0.5, 1000.0  # metres


def interpolate(method: str, ranges: np.ndarray, scale: int) -> np.ndarray:
    """Interpolate the generated rows (H, scale - 1, W) from (H, W) ranges, repeating the edge rows."""
    padded = np.pad(ranges, [(1, 2), (0, 0)], "edge")[:, None]
    before, upper, lower, after = padded[:-3], padded[1:-2], padded[2:-1], padded[3:]
    t = (np.arange(1, scale, dtype=np.float32) / scale)[:, None]
    line: np.ndarray = upper + (lower - upper) * t
    if method == "bilinear":
        return line
    # Keys' kernel, a = -0.5, as a correction to the line.
    cubic: np.ndarray = line - t * (1 - t) / 2 * (
        (1 - t) * (before - 2 * upper + lower) + t * (upper - 2 * lower + after)
    )
    return cubic

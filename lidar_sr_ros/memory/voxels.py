"""A set of occupied voxels, as a hash table."""

import numpy as np

from lidar_sr_ros.support.jit import compiled, inlined

_SHARE_OF_SCENE, _SMALLEST, _LARGEST = 0.012, 0.03, 0.1  # the last two in metres
_BITS = 11  # for x and y, and one fewer for z; voxels 2 ** _BITS apart count as one
_SCATTER = np.uint32(0x9E3779B1)  # Knuth's multiplicative hash


def size_for(scene: float) -> float:
    """Return a voxel's edge in metres, to whole centimetres, for a scene of this median range."""
    return round(min(max(_SHARE_OF_SCENE * scene, _SMALLEST), _LARGEST), 2)


def table(most: int) -> np.ndarray:
    """Return an empty set with room for so many voxels."""
    return np.zeros(1 << (3 * most).bit_length(), np.uint32)


@compiled
def _keys(xyz: np.ndarray, size: float) -> np.ndarray:
    keys = np.empty(xyz.shape[1], np.uint32)
    scale = np.float32(1 / size)
    mask = (1 << _BITS) - 1
    for i in range(len(keys)):
        x = np.int32(np.floor(xyz[0, i] * scale)) & mask
        y = np.int32(np.floor(xyz[1, i] * scale)) & mask
        z = np.int32(np.floor(xyz[2, i] * scale))
        keys[i] = max(np.uint32(np.uint32((z << _BITS | y) << _BITS | x) * _SCATTER), np.uint32(1))
    return keys


@inlined
def _home(taken: np.ndarray, key: np.uint32) -> np.uint64:
    return np.uint64(key) * np.uint64(len(taken)) >> np.uint64(32)


@inlined
def _slot(taken: np.ndarray, key: np.uint32) -> np.uint64:
    """Return the place in the table where a key is, or would go."""
    slot = _home(taken, key)
    while (taken[slot] != 0) & (taken[slot] != key):
        slot = (slot + np.uint64(1)) & np.uint64(len(taken) - 1)
    return np.uint64(slot)


@compiled
def claim(
    taken: np.ndarray, xyz: np.ndarray, size: float, wanted: np.ndarray, most: int
) -> np.ndarray:
    """Let the `wanted` points (3, N) occupy voxels, and return which were the first in theirs.

    At most `most` points get one.
    """
    keys = _keys(xyz, size)
    first = np.zeros(len(wanted), np.bool_)
    for i in range(len(wanted)):
        if wanted[i] and most > 0:
            slot = _slot(taken, keys[i])
            first[i] = taken[slot] == 0
            taken[slot] = keys[i]
            most -= first[i]
    return first


@compiled
def occupied(taken: np.ndarray, xyz: np.ndarray, size: float) -> np.ndarray:
    """Return which (3, N) points lie in occupied voxels."""
    keys = _keys(xyz, size)
    found = np.empty(xyz.shape[1], np.bool_)
    # Most keys are settled at their first place, without a branch that the processor must guess.
    unsettled = np.empty(len(keys) + 1, np.uint32)
    count = np.uint64(0)
    for i in range(len(keys)):
        there = taken[_home(taken, keys[i])]
        found[i] = there != 0
        unsettled[count] = i
        count += np.uint64(found[i] & (there != keys[i]))
    for i in unsettled[:count]:
        found[i] = taken[_slot(taken, keys[i])] != 0
    return found

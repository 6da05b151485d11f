"""The data step's matrices without torch. `networks.fractional` is their trainable twin."""

from functools import lru_cache

import numpy as np

_NEGLIGIBLE = 1e-12  # smaller entries would be denormal in products, which processors do slowly


@lru_cache(8)
def operators(alpha: float, beta: float, beams: int, scale: int) -> dict[str, np.ndarray]:
    """Return the matrices `gradient`, `gain` and `integral`, which are constant inputs of a model."""
    index = np.arange(beams * scale)
    weights = np.append(1, np.cumprod((index[1:] - 1 - alpha) / index[1:]))
    gradient = np.tril(weights[np.abs(index[:, None] - index)])
    sampling = np.eye(len(index))[::scale]
    inverse = np.linalg.inv(sampling.T @ sampling + beta * gradient.T @ gradient)
    matrices = {
        "gradient": gradient,
        "gain": inverse @ sampling.T,
        "integral": beta * inverse @ gradient.T,
    }
    return {
        name: (each * (np.abs(each) > _NEGLIGIBLE)).astype(np.float32)
        for name, each in matrices.items()
    }

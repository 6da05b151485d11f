"""The fractional gradient and the data step of FOTV-HQS. Both act along the beams."""

from typing import NamedTuple

import torch
from torch import Tensor

_NEGLIGIBLE = 1e-12  # smaller entries would be denormal in products, which processors do slowly


class Operators(NamedTuple):
    """The matrices of the data step X = gain @ Y + integral @ Z, for N rows of which H are measured."""

    gradient: Tensor  # (N, N)  D
    gain: Tensor  # (N, H)  (S'S + beta D'D)^-1 S'
    integral: Tensor  # (N, N)  (S'S + beta D'D)^-1 beta D'


def gradient_matrix(alpha: Tensor, rows: int) -> Tensor:
    """Build the Grünwald-Letnikov matrix, whose row i weighs row i - k by (-1)^k binomial(alpha, k)."""
    index = torch.arange(rows, device=alpha.device)
    factors = (index[1:] - 1 - alpha) / index[1:]
    weights = torch.cat([alpha.new_ones(1), factors.cumprod(0)])
    return weights[(index[:, None] - index).abs()].tril()


def operators(alpha: Tensor, beta: Tensor, beams: int, scale: int) -> Operators:
    """Solve the normal equations once, for every column and every unfolding."""
    alpha = alpha.double()
    beta = beta.double()
    rows = beams * scale
    gradient = gradient_matrix(alpha, rows)
    sampling = torch.eye(rows, dtype=alpha.dtype, device=alpha.device)[::scale]
    normal = sampling.T @ sampling + beta * gradient.T @ gradient
    solved = torch.linalg.solve(normal, torch.cat([sampling.T, beta * gradient.T], 1)).float()
    solved = solved * (solved.abs() > _NEGLIGIBLE)
    return Operators(gradient.float(), solved[:, :beams], solved[:, beams:])

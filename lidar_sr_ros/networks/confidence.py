"""A network's assessment of its own ranges: how it is learned, and how it makes one score.

The three assessments are whether the ray returns, whether its range is right, and whether the point
is grounded, which means that it lies on some real surface.
A fourth, the exposure, is whether the rays all round the point go past it. Such a point stands
alone in free space, which is the rarest error and the worst.
"""

import math
from itertools import product

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, max_pool1d, pad

from lidar_sr_ros.cloud.tolerances import PHANTOM_GAP, PHANTOM_REACH, RIGHT, RIGHT_SHARE
from lidar_sr_ros.networks.base import Tensors
from lidar_sr_ros.networks.candidates import FARTHEST

# An error costs in full up to _NEAR metres, and then falls to _FAR_COST of that.
_NEAR, _FAR_COST = 25.0, 0.1
_INEXACT = 0.3  # the cost of missing the range, beside 1 more for missing every surface
# Metres, and share of range, within which a point is grounded. That is stricter than the limit of a
# ghost, as `_clearance` ignores offsets aside.
_GROUNDED, _GROUNDED_SHARE = 0.17, 0.017
_FIRST_WEIGHT = 0.2  # of the first estimate's loss, beside the last one's
_LINEAR_WEIGHT = 0.06  # of the error in metres, which keeps a slope where the concave loss is flat
_EXPOSED_WEIGHT = 10.0  # of an exposed point in the loss, since they are so few
_EXPOSED_COST = 4.0  # beside 1 for missing every surface


def assessed(ranges: Tensor, assessments: list[Tensor], *, training: bool) -> Tensors:
    """Return a network's outputs, from its ranges and the logits of the three assessments."""
    returns, right, grounded = assessments
    if training:
        return {"range": ranges, "returns": returns, "right": right, "grounded": grounded}
    confidence = _confidence(right.sigmoid(), grounded.sigmoid(), ranges)
    return {"range": ranges, "returns": returns.sigmoid(), "confidence": confidence}


def assessed_loss(outputs: Tensors, ranges: Tensor, truth: Tensor) -> Tensor:
    """Return the loss of the ranges, of any `first` estimate on the way to them, and of the assessments."""
    counted = _generated(ranges) * outputs.get("counted", 1)
    returned = truth > 0
    tolerance = RIGHT + RIGHT_SHARE * truth
    error = (outputs["range"].clamp(max=FARTHEST) - truth).abs()
    # A concave loss prefers either of two surfaces to the free space between them.
    misfit = (3 * error / tolerance).log1p()
    if "first" in outputs:
        early = (outputs["first"].clamp(max=FARTHEST) - truth).abs()
        misfit = misfit + _FIRST_WEIGHT * (3 * early / tolerance).log1p()
    estimate = outputs["range"].detach()
    clearance = _clearance(estimate, ranges, truth)
    phantom = (estimate < PHANTOM_REACH) & (clearance > PHANTOM_GAP)
    assessments = (
        ("returns", returned, 1 + estimate.clamp(max=FARTHEST) / 50),
        ("right", returned & (error < tolerance), 1.0 + phantom),
        ("grounded", clearance < _GROUNDED + _GROUNDED_SHARE * estimate, 1.0 + 2 * phantom),
    )
    doubt = sum(
        binary_cross_entropy_with_logits(outputs[name], target.float(), weight, reduction="none")
        for name, target, weight in assessments
    )
    return (counted * (returned * (misfit + _LINEAR_WEIGHT * error) + doubt)).mean()


def exposure_loss(outputs: Tensors, ranges: Tensor, truth: Tensor) -> Tensor:
    """Return the loss of the `exposure`: whether the six true rays round a point all go past it."""
    dense = torch.cat([ranges[:, :, None], truth], 2)
    nearest = -max_pool1d(-dense.flatten(1, 2), 3, 1, 1)
    reach = max(dense.shape[2] // 4, 1)
    lower = pad(nearest[:, reach:], (0, 0, 0, reach))
    free = torch.minimum(nearest, lower).reshape(dense.shape)[:, :, 1:]
    exposed = (outputs["range"].detach() + PHANTOM_GAP < free).float()
    weight = _generated(ranges) * (1 + (_EXPOSED_WEIGHT - 1) * exposed)
    return binary_cross_entropy_with_logits(outputs["exposure"], exposed, weight)


def wary(confidence: Tensor, exposure: Tensor) -> Tensor:
    """Lower a confidence by the expected cost of a point in free space, from the exposure's logit."""
    chance = (exposure - math.log(_EXPOSED_WEIGHT)).sigmoid()
    return confidence / (1 + _EXPOSED_COST * chance * confidence)


def _generated(ranges: Tensor) -> Tensor:
    """Return the gaps (B, H, 1, W) that may get points. None lies between two beams that saw nothing."""
    return (ranges + torch.cat([ranges[:, 1:], ranges[:, -1:]], 1) > 0)[:, :, None]


def _confidence(right: Tensor, grounded: Tensor, ranges: Tensor) -> Tensor:
    """Weigh the chance of being right against the expected cost of being wrong.

    A point in free space costs most, and most of all near the vehicle.
    """
    far = ranges / _NEAR
    discount = (far * far * far * far).clamp(1.0, 1 / _FAR_COST)
    cost = (1 - grounded + _INEXACT * (1 - right)) / discount
    return right / (right + cost + 1e-6)


def _clearance(estimate: Tensor, ranges: Tensor, truth: Tensor) -> Tensor:
    """Estimate how far each predicted point lies from the nearest true one, in metres."""
    rows = torch.cat([ranges[:, :, None], truth], 2).flatten(1, 2)
    batch, beams, generated, width = truth.shape
    reach = max((truth.shape[2] + 1) // 4, 1)
    padded = pad(torch.where(rows > 0, rows, 1e4), (2, 2, reach, reach), value=1e4)
    nearest = torch.full_like(estimate, 1e4)
    for down, along in product((0, reach, 2 * reach), range(5)):
        shifted = padded[:, down : down + rows.shape[1], along : along + width]
        other = shifted.reshape(batch, beams, generated + 1, width)[:, :, 1:]
        nearest = torch.minimum(nearest, (other - estimate).abs())
    return nearest

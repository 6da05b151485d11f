"""How a network learns the shares that blend a generated point's intensity."""

from torch import Tensor

from lidar_sr_ros.sensor.intensity import SHARES, blended

_WEIGHT = 0.5  # beside the geometry's loss
_DARK = 0.05  # of the mean intensity; it keeps the square root's slope finite
# The quantile that is learned. A point that is too bright passes for a lamp, a plate or a marking,
# while one that is too dark only says less.
_QUANTILE = 0.15
_SAME_SURFACE = 0.05  # of range


def intensity_loss(outputs: dict[str, Tensor], batch: dict[str, Tensor]) -> Tensor:
    """Return the pinball loss of the intensities' square roots, where the range is about right.

    Each crop has a scale of its own.

    A crop whose scan has no intensity is all zeros, and so teaches nothing.
    """
    truth = batch["dense"][:, :, 1:]
    wanted = batch["intensity"][:, :, 1:]
    neighbours = batch["neighbours"][:, :, :, None].unbind(1)
    ours = blended(*neighbours, *(outputs[name] for name in SHARES))
    usual = batch["intensity"].mean((1, 2, 3), keepdim=True) + 1e-9
    error = (ours / usual + _DARK).sqrt() - (wanted / usual + _DARK).sqrt()
    counted = (outputs["range"].detach() - truth).abs() < _SAME_SURFACE * truth
    loss: Tensor = _WEIGHT * (2 * error * ((error > 0).float() - _QUANTILE) * counted).mean()
    return loss

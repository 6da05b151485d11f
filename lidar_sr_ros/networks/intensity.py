"""How a network learns the shares that blend a generated point's intensity."""

from torch import Tensor

from lidar_sr_ros.sensor.intensity import SHARES, blended

_WEIGHT = 0.5  # beside the geometry's loss
_DARK = 0.1  # of the mean intensity; it keeps the logarithm's slope finite
_BRIGHTEST = 8.0  # times the mean; a lamp or a plate counts for no more
_SAME_SURFACE = 0.05  # of range


def intensity_loss(outputs: dict[str, Tensor], batch: dict[str, Tensor]) -> Tensor:
    """Return the Poisson deviance of the intensities, where the range is about right.

    The mean makes it least, so the estimate is neither too dark nor too bright. Each crop has a
    scale of its own. One whose scan has no intensity is all zeros, and so teaches nothing.
    """
    truth = batch["dense"][:, :, 1:]
    wanted = batch["intensity"][:, :, 1:]
    neighbours = batch["neighbours"][:, :, :, None].unbind(1)
    ours = blended(*neighbours, *(outputs[name] for name in SHARES))
    usual = batch["intensity"].mean((1, 2, 3), keepdim=True) + 1e-9
    ours = ours / usual + _DARK
    wanted = (wanted / usual).clamp(max=_BRIGHTEST) + _DARK
    deviance = ours - wanted - wanted * (ours / wanted).log()
    counted = (outputs["range"].detach() - truth).abs() < _SAME_SURFACE * truth
    loss: Tensor = _WEIGHT * (deviance * counted).mean()
    return loss

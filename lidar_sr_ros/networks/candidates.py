"""The surfaces that could pass through the gap below a beam, and the evidence for each.

Within a column, the inverse range of any plane is linear in the ray's direction. So every
candidate is a fixed mixture of the inverse ranges of the four beams round the gap.
"""

import torch
from torch import Tensor
from torch.nn.functional import max_pool2d, softsign

NEAREST, FARTHEST = 0.2, 150.0  # metres
CANDIDATES = 6  # the beams above and below, each continued as a wall, a floor and a slope
FEATURES = 16


def _above(rows: Tensor) -> Tensor:
    return torch.cat([torch.zeros_like(rows[:, :1]), rows[:, :-1]], 1)


def _below(rows: Tensor) -> Tensor:
    return torch.cat([rows[:, 1:], torch.zeros_like(rows[:, :1])], 1)


def _or(first: Tensor, second: Tensor) -> Tensor:
    """Take `first` where it is positive, and elsewhere `second`. Neither may be negative."""
    return first + second * _absent(first)


def _absent(values: Tensor) -> Tensor:
    return torch.relu(1 - values * 1e4)


def _log_range(inverse: Tensor) -> Tensor:
    """Turn inverse range into minus log range, which spares a negation for every candidate."""
    return inverse.clamp(1 / FARTHEST, 1 / NEAREST).log()


class Gaps:
    """The two beams above each gap and the two below, with holes filled."""

    def __init__(self, ranges: Tensor, altitude: Tensor) -> None:
        self.valid = 1 - _absent(ranges)
        inverse = self.valid / ranges.clamp(NEAREST, FARTHEST)
        inverse = _or(inverse, max_pool2d(inverse[:, None], (1, 3), 1, (0, 1))[:, 0])
        following = _below(inverse)
        upper = _or(inverse, following)
        lower = _or(following, inverse)
        beams = [_or(_above(inverse), upper), upper, lower, _or(_below(following), lower)]
        self.inverse = torch.stack(beams, 2)  # (B, H, 4, W)

        measured = altitude[:, :, :1]
        top, bottom = measured[:, :1], measured[:, -1:]
        rise = top - measured[:, 1:2]
        fall = bottom - measured[:, -2:-1]
        line = torch.cat([top + rise, measured, bottom + fall, bottom + 2 * fall], 1)
        self.angles = line[:, :-3], line[:, 1:-2], line[:, 2:-1], line[:, 3:]  # each (B, H, 1)
        self.generated = altitude[:, :, 1:]

    def fractions(self) -> Tensor:
        """Return how far down its gap each generated row lies, from 0 to 1, as (B, H, G)."""
        _, upper, lower, _ = self.angles
        return ((self.generated - upper) / (lower - upper)).clamp(0.0, 1.0)

    def _mixtures(self, at: Tensor) -> list[Tensor]:
        """Return the beams' weights (B, H, angles, 4) for the gap's plane, and for each candidate."""
        angles = torch.cat(self.angles, 2)[:, :, None]
        beam = torch.eye(4, device=at.device)
        at = at[..., None]
        sine = angles.sin()
        wall = at.cos() / angles.cos()
        floor = (at.sin() * sine / (sine * sine + 1e-6)).clamp(0.05, 6.0)

        def plane(first: int, second: int) -> Tensor:
            a = self.angles[first][..., None]
            b = self.angles[second][..., None]
            return ((b - at).sin() * beam[first] + (at - a).sin() * beam[second]) / (b - a).sin()

        continued = [surface * beam[index] for surface in (wall, floor) for index in (1, 2)]
        return [plane(1, 2), *continued, plane(0, 1), plane(2, 3)]

    def surfaces(self) -> tuple[Tensor, Tensor]:
        """Return minus log range of the plane (B, H, G, W), and of the candidates (B, H, K * G, W)."""
        plane, *others = self._mixtures(self.generated)
        return _log_range(plane @ self.inverse), _log_range(torch.cat(others, 2) @ self.inverse)

    def features(self) -> Tensor:
        """Return the network's input, (B, FEATURES, H, W).

        Differences are compressed, so that centimetres still show. Each gain puts a feature's usual
        values near 1.
        """
        _, above, below, _ = self.angles
        _, wall, _, floor, _, falling, rising = self._mixtures(torch.cat([above, below], 2))
        tests = torch.cat([m[:, :, 1:] for m in (wall, floor, falling)] + [rising[:, :, :1]], 2)
        logs = _log_range(torch.cat([self.inverse[:, :, 1:3], tests @ self.inverse], 2))
        upper, lower, as_wall, as_floor, from_above, from_below = logs.unbind(2)
        across = torch.cat([upper[..., 1:], upper[..., -1:]], -1) - upper
        bend = across - torch.cat([across[..., :1], across[..., :-1]], -1)
        jump = as_wall - lower
        metres = (-upper).exp()
        fine = [jump, as_floor - lower, from_above - lower, from_below - upper, across, bend]
        height = metres * above.sin()
        coarse = [jump * 2, across * 3, (from_above - lower) * 3, height * 0.5, upper * 0.3 + 0.7]
        zero = torch.zeros_like(upper)
        plain = [self.valid * 3, _below(self.valid) * 3, jump * metres * 4]
        angles = [zero + above * 4, zero + (above - below) * 30 - 1]
        return softsign(torch.stack([d * 40 for d in fine] + coarse + plain + angles, 1))

"""The networks, in PyTorch."""

from lidar_sr_ros.networks.base import Network
from lidar_sr_ros.networks.fast import Fast
from lidar_sr_ros.networks.fusion import Fusion
from lidar_sr_ros.networks.paper import Paper
from lidar_sr_ros.networks.retired import FastWithoutIntensity, FusionOfRanges, Memory
from lidar_sr_ros.networks.rivals import FlSr, SmallUNet, SrResNet, UNet, UsrNet

__all__ = ["ARCHITECTURES", "Network", "Paper"]
ARCHITECTURES: dict[str, type[Network]] = {
    "fast": Fast,
    "paper": Paper,
    "fusion": Fusion,
    "sr-resnet": SrResNet,
    "usrnet": UsrNet,
    "unet": UNet,
    "unet-small": SmallUNet,
    "fl-sr": FlSr,
    "memory": Memory,
    "fast without intensity": FastWithoutIntensity,
    "fusion of ranges": FusionOfRanges,
}

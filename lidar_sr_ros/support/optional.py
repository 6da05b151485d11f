"""Dependencies that only some features need."""

from lidar_sr_ros.errors import LidarSrError

# ouster-sdk pins a rosbags too old for current bags; the parts used here need none of it.
OUSTER_SDK = "pip install --no-deps ouster-sdk==1.0.1 more-itertools packaging"
_REMEDIES = {
    "onnxruntime": "pip install onnxruntime, or run scripts/install (docs/install.md)",
    "ouster": OUSTER_SDK,
    "numba": "run scripts/install in the checkout, or pip install numba",
    "skimage": "pip install scikit-image",
    "kiss_icp": "pip install kiss-icp",
    "flwr": "pip install 'flwr==1.42.*' (it needs Python 3.11)",
    "yaml": "pip install pyyaml",
    "torch": "pip install torch",
    "rclpy": "source your ROS 2 installation's setup.bash",
}


def missing(error: ModuleNotFoundError) -> LidarSrError:
    """Return the error to show in place of a failed import, with the command that mends it."""
    name = (error.name or "").partition(".")[0]
    return LidarSrError(f"{name} is not installed: {_REMEDIES.get(name, f'pip install {name}')}")

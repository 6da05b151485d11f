"""Dependencies that only some features need."""

from lidar_sr_ros.errors import LidarSrError

# ouster-sdk pins a rosbags too old for current bags; the parts used here need none of it.
OUSTER_SDK = "pip install --no-deps ouster-sdk==1.0.1 more-itertools packaging"
_REMEDIES = {
    "ouster": OUSTER_SDK,
    "rclpy": "source your ROS 2 installation's setup.bash",
    "kiss_icp": "pip install kiss-icp (from Python 3.14, that needs a C++ compiler)",
    "pypatchworkpp": "pip install --no-deps pypatchworkpp (from Python 3.14, that needs a C++ compiler)",
    "yaml": "pip install pyyaml",
}
_EXTRAS = {
    "cpu": ("onnxruntime",),
    "evaluate": ("jinja2", "markupsafe", "matplotlib", "scipy", "shapely", "skimage"),
    "demo": ("embreex", "open3d"),
    "bench": ("onnx",),
    "train": ("onnxscript", "torch"),
    "federate": ("cryptography", "flwr", "grpc"),
    "view": ("rerun",),
    "velodyne": ("velodyne_decoder",),
}


def missing(error: ModuleNotFoundError) -> LidarSrError:
    """Return the error to show in place of a failed import, with the command that mends it."""
    name = (error.name or "").partition(".")[0]
    remedy = _REMEDIES.get(name, "in the repository, run `scripts/install` or `pip install .`")
    for extra, modules in _EXTRAS.items():
        if name in modules:
            remedy = (
                f"it comes with the extra {extra}. In the repository, "
                f"run `scripts/install {extra}` or `pip install '.[{extra}]'`"
            )
    return LidarSrError(f"{name} is not installed: {remedy}")

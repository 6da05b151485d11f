"""Serves pip and colcon. A [project] table in pyproject.toml would break colcon."""

from glob import glob
from pathlib import Path

from setuptools import find_packages, setup
from setuptools.command.build_py import build_py

NAME = "lidar_sr_ros"
DEMO = [
    "embreex; platform_machine == 'x86_64'",
    "open3d; platform_machine != 'x86_64'",
    "matplotlib",
    "scipy",
]
TRAIN = [*DEMO, "onnx", "onnxscript", "scikit-image", "torch>=2.9"]


class BuildWithModels(build_py):
    """Puts models/ inside the package. An editable install finds them in the checkout."""

    def run(self) -> None:
        """Build as usual, and copy the models."""
        super().run()
        folder = Path(self.build_lib, NAME, "models")
        self.mkpath(str(folder))
        for model in Path("models").glob("*.onnx"):
            self.copy_file(str(model), str(folder / model.name))


setup(
    name=NAME,
    version="0.3.0",
    description="Learned lidar upsampling for ROS 2: 16 beams in; 64, 128 or 256 out",
    license="Apache-2.0",
    python_requires=">=3.10",
    packages=find_packages(include=[NAME, f"{NAME}.*"]),
    package_data={f"{NAME}.evaluation": ["*.html"]},
    cmdclass={"build_py": BuildWithModels},
    data_files=[
        ("share/ament_index/resource_index/packages", [f"resource/{NAME}"]),
        (f"share/{NAME}", ["package.xml"]),
        (f"share/{NAME}/launch", glob("launch/*.launch.py")),
        (f"share/{NAME}/config", glob("config/*")),
        (f"lib/{NAME}", ["scripts/upsample_node"]),
    ],
    entry_points={"console_scripts": [f"lidar-sr = {NAME}.cli:main"]},
    install_requires=[
        "numpy>=1.21",
        "numpy<2; python_version < '3.11'",  # Humble's compiled packages need NumPy 1
        "coverage>=7.6.1",  # Numba fails to import beside the older one that comes with colcon
        "mcap",
        "natsort",
        "numba>=0.57,!=0.58.0",  # that one claims NumPy 1.21, and refuses it
        "pypcd4>=1.5",
        "rosbags>=0.11.9,<0.12",
        "ruamel.yaml",
        "tqdm",
        "transforms3d>=0.4.1",
        "trimesh>=4",
        "trimesh<5; python_version < '3.11'",  # later ones fail on Humble's NumPy 1.21
    ],
    # ONNX Runtime is an extra: its CPU and GPU builds overwrite each other.
    extras_require={
        "cpu": ["onnxruntime>=1.18"],
        # From 1.27 it needs CUDA 13, which has no Pascal or Volta, and needs driver 580.
        "gpu": ["onnxruntime-gpu>=1.18,<1.27"],
        "velodyne": ["velodyne-decoder>=3.1"],
        "view": ["rerun-sdk[numpy1]>=0.47,<0.48"],  # each release changes its interface
        "demo": DEMO,
        "evaluate": [
            "jinja2",
            "kiss-icp>=1.2; python_version < '3.14'",  # it has no wheel from there on
            "matplotlib",
            "scikit-image",
            "scipy",
            "shapely>=2",
        ],
        "bench": [*DEMO, "onnx"],
        "train": TRAIN,
        "federate": [*TRAIN, "flwr==1.47.*; python_version >= '3.11'"],
    },
    zip_safe=False,
)

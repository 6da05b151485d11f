"""A DDS set-up for large clouds. With its defaults, DDS loses most of them."""

import shutil
from collections.abc import Mapping
from pathlib import Path

_FAST_DDS = ("FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE")
VARIABLES = (*_FAST_DDS, "FASTDDS_BUILTIN_TRANSPORTS", "CYCLONEDDS_URI")
_OWN_FILES = ("DEFAULT_FASTRTPS_PROFILES.xml", "DEFAULT_FASTDDS_PROFILES.xml")
_SHARED_MEMORY_NEEDED = 140 * 2**20  # a segment each for the node and for one publisher
_BUFFER_LIMIT = Path("/proc/sys/net/core/rmem_max")
_SMALLEST_BUFFER, _LARGEST_BUFFER = 2**20, 2**25  # bytes, of a UDP socket
SMALL_SHARED_MEMORY = (
    "/dev/shm is too small for the large-cloud DDS profile, so scans may be lost: "
    "in Docker, use --ipc=host or --shm-size=1g"
)


def config_file(name: str) -> Path:
    """Find a file of config/, in a checkout or in the installation prefix that holds the package."""
    parents = Path(__file__).resolve().parents
    places = [parents[2] / "config", *(parent / "share/lidar_sr_ros/config" for parent in parents)]
    return next(
        (place / name for place in places if (place / name).is_file()), Path("config", name)
    )


def has_shared_memory() -> bool:
    """Return whether /dev/shm has room for the profile's segments."""
    return Path("/dev/shm").is_dir() and shutil.disk_usage("/dev/shm").free > _SHARED_MEMORY_NEEDED


def _is_confined(environ: Mapping[str, str]) -> bool:
    """Return whether ROS keeps to this machine.

    Humble has one variable for that, Kilted another, and Jazzy both.
    """
    distribution = environ.get("ROS_DISTRO", "jazzy")
    old = environ.get("ROS_LOCALHOST_ONLY") == "1"
    new = environ.get("ROS_AUTOMATIC_DISCOVERY_RANGE") in ("LOCALHOST", "OFF")
    return (old and distribution < "kilted") or (new and distribution > "humble")


def _fast_dds_profile(environ: Mapping[str, str]) -> tuple[str, str]:
    """Return the variable from which this distribution reads a profile, and the file for it.

    Confined to localhost, ROS adds a UDP transport of its own, and ours would reach beyond it.
    """
    name = "fastdds_localhost.xml" if _is_confined(environ) else "fastdds.xml"
    return _FAST_DDS[environ.get("ROS_DISTRO", "") >= "kilted"], str(config_file(name))


def _cyclone_profile() -> tuple[str, str]:
    return "CYCLONEDDS_URI", f"file://{config_file('cyclonedds.xml')}"


def _buffer_limit() -> int:
    return int(_BUFFER_LIMIT.read_text()) if _BUFFER_LIMIT.exists() else 0


def _receiving_profile(environ: Mapping[str, str], folder: Path) -> str | None:
    """Write a profile that takes input by UDP, unless the kernel's buffers are too small for that.

    A driver with default settings then sends past its own small shared-memory segment.
    """
    size = min(_buffer_limit(), _LARGEST_BUFFER)
    if size < _SMALLEST_BUFFER or (_is_confined(environ) and environ.get("ROS_STATIC_PEERS")):
        return None
    udp = f"<type>UDPv4</type><receiveBufferSize>{size}</receiveBufferSize>"
    udp += "<interfaceWhiteList><address>127.0.0.1</address></interfaceWhiteList>" * _is_confined(
        environ
    )
    locators = "<defaultUnicastLocatorList><locator><udpv4/></locator></defaultUnicastLocatorList>"
    text = config_file("fastdds.xml").read_text().replace("<type>UDPv4</type>", udp)
    (folder / "fastdds.xml").write_text(text.replace("<rtps>", f"<rtps>{locators}"))
    return str(folder / "fastdds.xml")


def environment(environ: Mapping[str, str], folder: Path | None = None) -> dict[str, str]:
    """Return the environment variables to add, for each DDS that the user has not set up.

    With a `folder` to write in, they are for the node, whose driver may have no set-up.
    """
    added = {}
    theirs = any(environ.get(name) for name in VARIABLES if name.startswith("FAST"))
    if not theirs and not any(Path(name).exists() for name in _OWN_FILES) and has_shared_memory():
        variable, profile = _fast_dds_profile(environ)
        if Path(profile).exists():
            profile = (folder and _receiving_profile(environ, folder)) or profile
            added = dict.fromkeys([variable] if environ.get("ROS_DISTRO") else _FAST_DDS, profile)
    if not environ.get("CYCLONEDDS_URI"):
        added.update([_cyclone_profile()])
    return added


def remedy(environ: Mapping[str, str]) -> str:
    """Tell the user the one line to run when scans never arrive."""
    middleware = environ.get("RMW_IMPLEMENTATION", "") or "rmw_fastrtps_cpp"
    if "zenoh" in middleware:
        return "See that `ros2 run rmw_zenoh_cpp rmw_zenohd` runs, and that the driver uses rmw_zenoh_cpp too"
    if "cyclone" not in middleware and "fastrtps" not in middleware:
        return f"Let {middleware} carry messages of several megabytes, as its manual describes"
    if _buffer_limit() < (_LARGEST_BUFFER if "cyclone" in middleware else _SMALLEST_BUFFER):
        return (
            f"Run `sudo sysctl -w net.core.rmem_max={_LARGEST_BUFFER}`, and start this node again"
        )
    setting = _cyclone_profile() if "cyclone" in middleware else _fast_dds_profile(environ)
    return f"Run `export {'='.join(setting)}` before the driver and before this node"

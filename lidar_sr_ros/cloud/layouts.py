"""What each consumer expects of a cloud. The launch files read this, so it needs no library."""

from dataclasses import dataclass, field

Fields = dict[str, tuple[str, int]]  # each one's type and offset
DETECTOR_FRAME = "lidar_sr_detector"
KITTI_HEIGHT = 1.73  # metres from the ground to the origin of a KITTI scan
WHITE = 100  # the reflectance of a white diffuse surface


@dataclass(frozen=True)
class Layout:
    """One consumer's point format. Without `fields`, it is organized and has the input's."""

    fields: Fields = field(default_factory=dict)
    point_bytes: int = 0
    most_beams: int = 256
    carries_earlier: bool = False  # a mapper must not be fed its own past
    scales_intensity: bool = False  # to a reflectance, in place of the driver's own scale
    in_detector_frame: bool = False  # level, forward, and at KITTI's height
    in_base_frame: bool = False  # the vehicle's own, where that is known
    bare: bool = False  # of the input's fields, it reads only the coordinates and the brightness
    walks_rings: bool = False  # its filters take a jump in range along a ring for an outlier

    @property
    def organized(self) -> bool:
        """Whether the cloud has a row for each beam."""
        return not self.fields


_XYZ = {"x": ("<f4", 0), "y": ("<f4", 4), "z": ("<f4", 8)}
_XYZI = _XYZ | {"intensity": ("<f4", 12)}
_OUSTER = _XYZ | {
    "intensity": ("<f4", 16),
    "t": ("<u4", 20),
    "reflectivity": ("<u2", 24),
    "ring": ("u1", 26),
}
_TAIL = {"range": ("<u4", 32), "confidence": ("<f4", 36)}
_IRC = _XYZ | {"intensity": ("u1", 12), "return_type": ("u1", 13), "channel": ("<u2", 14)}
_AEDT = {
    "azimuth": ("<f4", 16),
    "elevation": ("<f4", 20),
    "distance": ("<f4", 24),
    "time_stamp": ("<u4", 28),
}
ANNOTATIONS = {"source": ("u1", 20), "age": ("<f4", 24), "vx": ("<f4", 28), "vy": ("<f4", 32)}
OUSTER_DRIVER = Layout(
    _OUSTER | {"ring": ("<u2", 26), "ambient": ("<u2", 28), "range": ("<u4", 32)}, 48
)
LAYOUTS = {
    "same": Layout(),
    "lio-sam": Layout(_OUSTER | {"noise": ("<u2", 28)} | _TAIL, 48),
    # FAST-LIO's buffers hold 128 lines.
    "fast-lio": Layout(_OUSTER | {"ambient": ("<u2", 28)} | _TAIL, 48, most_beams=128),
    "autoware": Layout(_IRC, 16, carries_earlier=True, scales_intensity=True, in_base_frame=True),
    # The default `max_rings_num` of Autoware's ring outlier filter is 128.
    "autoware-aedt": Layout(
        _IRC | _AEDT,
        32,
        most_beams=128,
        carries_earlier=True,
        scales_intensity=True,
        walks_rings=True,
    ),
    "pv-rcnn": Layout(
        _XYZI, 16, carries_earlier=True, scales_intensity=True, in_detector_frame=True, bare=True
    ),
    "annotated": Layout(
        _XYZI | {"confidence": ("<f4", 16)} | ANNOTATIONS,
        36,
        bare=True,
        carries_earlier=True,
        scales_intensity=True,
    ),
}

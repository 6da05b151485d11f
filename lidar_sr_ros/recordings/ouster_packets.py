"""Ouster's packets, from a pcap or a bag, as the clouds that its ROS driver would publish."""

import logging
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from ouster.sdk import core, pcap

from lidar_sr_ros.cloud.fields import OUSTER_POINT
from lidar_sr_ros.errors import CloudError, MetadataError, RecordingError, one_line
from lidar_sr_ros.recordings.events import OTHER_PACKETS, Event, RecordedScan, Stamped, reading
from lidar_sr_ros.recordings.ouster_imu import ImuDecoder
from lidar_sr_ros.recordings.pcap import check_whole

log = logging.getLogger(__name__)
_CHANNELS = {
    "intensity": "SIGNAL",
    "reflectivity": "REFLECTIVITY",
    "ambient": "NEAR_IR",
    "range": "RANGE",
}


class Batcher:
    """Gathers one sensor's lidar packets into destaggered scans, in the os_lidar frame."""

    def __init__(self, metadata: str) -> None:
        core.init_logger("off")
        try:
            self.info = core.SensorInfo(metadata)
        except (RuntimeError, ValueError) as error:
            raise MetadataError(f"ouster-sdk cannot use the metadata: {one_line(error)}") from error
        self.info.lidar_to_sensor_transform = np.eye(4)
        self._format = core.PacketFormat(self.info)
        self._xyz = core.XYZLut(self.info)
        self._batch = core.FrameBatcher(self.info)
        self._frame = core.LidarFrame(self.info)
        self._count = self._time_ns = 0

    def add(self, data: Any, time_ns: int) -> Iterator[RecordedScan]:
        """Take a packet's bytes, and give the scan that it completes, if any."""
        size = self._format.lidar_packet_size
        if len(data) not in (size, size + 1):  # older ROS drivers append a byte
            raise RecordingError(
                f"a lidar packet has {len(data)} bytes, and the metadata says {size}"
            )
        packet = core.LidarPacket(self._format)
        packet.buf[:] = np.frombuffer(data, np.uint8, size)
        packet.host_timestamp = self._time_ns = time_ns
        if packet.validate(self.info) != core.PacketValidationFailure.NONE:
            raise RecordingError(
                "the packets are from another sensor or start-up than the metadata"
            )
        if self._batch.batch(packet, self._frame):
            yield from self.flush()

    def flush(self) -> Iterator[RecordedScan]:
        """Yield the scan so far, if it has any column."""
        frame = self._frame
        self._frame = core.LidarFrame(self.info)
        if (frame.status & 1).any():
            yield RecordedScan(f"{self._count:06d}", self._time_ns, partial(self._points, frame))
            self._count += 1

    def _points(self, frame: Any) -> Stamped:
        points = np.zeros((frame.h, frame.w), OUSTER_POINT)
        arrived = np.flatnonzero(frame.status & 1)
        times = frame.timestamp.astype(np.int64)
        if len(arrived) < 2:
            raise CloudError("only one column of the scan arrived")
        # Column 0's time is the stamp, also when its packet was lost.
        first, last = arrived[[0, -1]]
        stamp = int(times[first] - first * (times[last] - times[first]) // (last - first))
        points["t"][:, arrived] = (times[arrived] - stamp).clip(0)
        points["ring"] = np.arange(frame.h)[:, None]
        for name, channel in _CHANNELS.items():
            if frame.has_field(channel):
                points[name] = frame.field(channel)
        xyz = np.where(points["range"][..., None] > 0, self._xyz(frame), np.nan)
        points["x"], points["y"], points["z"] = np.moveaxis(xyz, -1, 0)
        columns = core.destagger(
            self.info, np.tile(np.arange(frame.w, dtype=np.uint32), (frame.h, 1))
        )
        raw = points.view(
            f"V{points.itemsize}"
        )  # a copy of records would leave their padding unset
        destaggered = np.take_along_axis(raw, columns.astype(int), 1).view(OUSTER_POINT)
        return Stamped(destaggered, max(stamp, 0), "os_lidar")


def read_pcap(path: Path, metadata: str) -> Iterator[Event]:
    """Yield a pcap's metadata, and then its frames, its scans and the IMU's samples."""
    batcher = Batcher(metadata)
    imu = ImuDecoder(metadata)
    packets = 0
    yield metadata
    with reading(path):
        check_whole(path)
        source = pcap.PcapPacketSource(str(path), sensor_info=[batcher.info])
        for _, packet in source:
            if isinstance(packet, core.LidarPacket):
                packets += 1
                yield from imu.frames(packet.host_timestamp)
                yield from batcher.add(packet.buf, packet.host_timestamp)
            elif isinstance(packet, core.ImuPacket):
                yield from imu.add(packet.buf, packet.host_timestamp)
    if not packets:
        raise RecordingError(
            f"no packet in {path} fits the metadata's sensor, port and format. {OTHER_PACKETS}"
        )
    if wrong := source.id_error_count + source.size_error_count:
        log.warning("%s: %d packets do not fit the metadata, and were left out", path, wrong)
    yield from batcher.flush()

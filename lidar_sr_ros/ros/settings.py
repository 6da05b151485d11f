"""The node's parameters: the pipeline's settings, and its connections."""

from collections.abc import Callable
from dataclasses import dataclass

from lidar_sr_ros.errors import SettingError
from lidar_sr_ros.settings import Settings, check_topic
from lidar_sr_ros.support.options import option


@dataclass(frozen=True)
class NodeSettings(Settings):
    """The node's parameters, which are also the launch file's arguments."""

    output_topic: str = option("lidar_sr/points", "Topic of the dense cloud")
    input_topic: str = option("ouster/points", "Topic of the lidar's PointCloud2")
    metadata_topic: str = option("ouster/metadata", "Topic of Ouster's metadata, which is optional")
    range_image_topic: str = option(
        "", "Topic for the dense range image, in 32FC1 metres; empty publishes none"
    )
    cloud_frame: str = option("os_lidar", "Frame of the input, which RViz is opened in")
    autostart: bool = option(True, "Configure and activate without a lifecycle manager")

    def __post_init__(self) -> None:
        super().__post_init__()
        check_topic("input_topic", self.input_topic)
        for name in ("metadata_topic", "range_image_topic"):
            if getattr(self, name):
                check_topic(name, getattr(self, name))

    def pipeline(self) -> Settings:
        """Return the settings that `Upsampler` takes."""
        return Settings(**{name: getattr(self, name) for name in Settings.options()})

    @property
    def topics(self) -> list[str]:
        """Every topic that the settings name."""
        names = [self.input_topic, self.metadata_topic, self.range_image_topic, self.odometry_topic]
        return list(filter(None, names + [each.output_topic for each in self.outputs]))

    def check_distinct(self, resolve: Callable[[str], str]) -> None:
        """Refuse two roles on one topic, such as an output that would feed the input."""
        topics = [resolve(name) for name in self.topics]
        for topic in topics:
            if topics.count(topic) > 1:
                raise SettingError(f"the topic {topic} is named for two purposes")

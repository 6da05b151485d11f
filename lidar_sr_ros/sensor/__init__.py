"""Which lidar this is, and its projection of each scan."""

"""Earlier scans as a local map.

A scan passes four stages, each of which returns a value.

pose    poses.py       where the sensor is, by registration.py and any odometry
query   view.py        where the map's points fall in this scan, and which of them it refutes
fuse    evidence.py    what a network needs to choose between them and one scan's ranges
insert  local_map.py   the map for the scans to come

scan_memory.py runs them in that order.
"""

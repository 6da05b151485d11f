"""Earlier scans: a local map of what stands, and tracks of what moves.

A scan passes five stages, each of which returns a value.

pose      poses.py       where the sensor is, by registration.py and any odometry
things    things/        which things round it move, and the points that go with them
check     free_space.py  where the map's points fall in this scan, and which of them it refutes
evidence  slots.py       the earlier points that each pixel is offered; evidence.py describes them
insert    local_map.py   the map for the scans to come

scan_memory.py keeps the state between scans.
"""

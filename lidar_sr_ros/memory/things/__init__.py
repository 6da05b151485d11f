"""The things on the ground: which of them move, and the earlier points that go with those.

Everything here is in the level frame, whose origin lies on the ground under the sensor, with z up.

terrain.py      that frame, and each point's height over the ground
levelled.py     a scan in that frame
roofs.py        the cars' roofs that its beams only seem to pass
segments.py     the scan's returns above the ground, and which of them hang together
association.py  which track each of them belongs to
pairs.py        the cost of a shift of its points
matching.py     how far each track's points must shift to meet them
tracks.py       the tracks' state and their points
kalman.py       their motion
judgement.py    which of them move
creeping.py     which have left their places unnoticed
carrying.py     the earlier points that go with those
footprints.py   what the verdicts mean for the map's points

tracker.py takes them through one scan.
"""

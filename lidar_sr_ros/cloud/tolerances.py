"""What counts as a right or a false point, both where a network learns and where it is scored."""

RIGHT, RIGHT_SHARE = 0.1, 0.01  # metres, and share of range, within which a range is right
PHANTOM_REACH = 20.0  # metres from the sensor
PHANTOM_GAP = 0.5  # metres from every true point

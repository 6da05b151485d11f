"""The images that a model may ask for, beside `measured`. Each has its columns last."""

EVIDENCE, OFFSETS, OFFERED = "evidence", "offsets", "offered"  # see `inference.fusion`
ALONE, FUSED = "alone.", ("range", "returns", "confidence")  # one scan's outputs, by this prefix
PLANES, STACKED_PLANES = "planes", 12  # see `inference.old_evidence`
OLD_CANDIDATES, OLD_FEATURES = 4, 16  # likewise

"""The images that a model may ask for, beside `measured`. Each has its columns last."""

EVIDENCE = "evidence"  # see `memory.evidence`
ALONE, FUSED = "alone.", ("range", "returns", "confidence")  # one scan's outputs, by this prefix
PLANES, STACKED_PLANES = "planes", 12  # see `inference.migration`

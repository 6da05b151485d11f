"""Point formats, and rigid motion."""

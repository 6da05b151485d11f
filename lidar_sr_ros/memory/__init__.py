"""Earlier scans, their poses, and where their points fall in the current scan."""

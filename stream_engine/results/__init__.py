"""What the Python API gives back: a replay's recorded events, data frames, and a map for a cell."""

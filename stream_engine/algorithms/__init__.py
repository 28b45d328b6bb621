"""Single algorithms for Python, on arrays or a frame. Each runs the engine's own code."""

"""One folder for each analyzer. Its `__init__.py` declares it, and a line here switches it in."""

BUILT_IN = (
    "prediction",
    "classes",
    "watches",
    "places",
    "arrivals",
    "gatherings",
    "comovement",
    "traffic",
    "incidents",
    "map_history",
)
"""Within a tick and a stage, their events come in this order."""

"""Gatherings and path predictions from GPS pings. `docs/guides/python.md` describes this API."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from stream_engine.algorithms.classifier import TrajectoryClassifier as TrajectoryClassifier
    from stream_engine.algorithms.clustering import GeoDBSCAN as GeoDBSCAN
    from stream_engine.algorithms.paths import predict_paths as predict_paths
    from stream_engine.algorithms.stops import find_stops as find_stops
    from stream_engine.api import EngineError as EngineError
    from stream_engine.api import HintWarning as HintWarning
    from stream_engine.api import InputError as InputError
    from stream_engine.api import Replay as Replay
    from stream_engine.api import replay as replay
    from stream_engine.archive import Archive as Archive
    from stream_engine.archive import Match as Match
    from stream_engine.sweeps import sweep as sweep

_MODULES = {
    **dict.fromkeys(("EngineError", "HintWarning", "InputError", "Replay", "replay"), "api"),
    **dict.fromkeys(("Archive", "Match"), "archive"),
    "GeoDBSCAN": "algorithms.clustering",
    "TrajectoryClassifier": "algorithms.classifier",
    "find_stops": "algorithms.stops",
    "predict_paths": "algorithms.paths",
    "sweep": "sweeps",
}
# `import *` must work without the extra that GeoDBSCAN needs.
__all__ = sorted(_MODULES.keys() - {"GeoDBSCAN"})


def __getattr__(name: str) -> object:
    """The engine takes a second to import, which `--help` should not pay."""
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    if name == "GeoDBSCAN":
        from stream_engine.core.extras import require_extra

        require_extra("classify", name, "sklearn")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *_MODULES})

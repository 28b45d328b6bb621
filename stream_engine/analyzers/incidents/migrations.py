"""From each version of the analyzer's state to the next."""

import numpy as np

from stream_engine.core.state import State, nest, section, unpack

_NO_TEXTS = np.empty(0, "S1")
_NO_INCIDENTS = np.frombuffer(b"\x90", np.uint8)  # An empty list, in MessagePack.


def _add_confirmations_and_warm_up(state: State) -> State:
    """Version 1 took every stay as confirmed, and does not say how long the feed has been up."""
    frames = unpack(section(state, "presence"), "key")
    key = np.unique(np.concatenate([np.empty(0, np.uint64), *frames]))
    return state | {
        "confirmed/key": key,
        "confirmed/bits": np.full(len(key), 0b111, np.uint8),
        "warm_up/objects": np.empty(0, np.int64),
    }


def _add_disruptions(state: State) -> State:
    added = {"open": _NO_INCIDENTS, "disruption": _NO_TEXTS, "hosted": _NO_TEXTS}
    return state | nest("disruptions", added)


def _add_occupancy(state: State) -> State:
    no_keys = np.empty(0, np.uint64)
    zones = {"zone_key": no_keys, "is_lost": np.empty(0, np.bool_), "uncounted": no_keys}
    return state | nest("occupancy", {"open": _NO_INCIDENTS, "hosted": _NO_TEXTS, **zones})


def _add_visitors(state: State) -> State:
    """Open incidents have no members until they are next seen."""
    return state | nest("occupancy/visitors", {"key": np.empty(0, np.uint64), "id": _NO_TEXTS})


MIGRATIONS = (_add_confirmations_and_warm_up, _add_disruptions, _add_occupancy, _add_visitors)

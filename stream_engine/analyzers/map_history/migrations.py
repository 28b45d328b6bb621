"""From each version of the analyzer's state to the next."""

from typing import Any

import msgspec
import numpy as np

from stream_engine.core.state import State, nest
from stream_engine.core.times import iso_time


def with_told(history: dict[str, Any]) -> dict[str, Any]:
    """Version 1 kept no event, so its chart gives the end and the peak."""
    highlight, rows, reason = history["highlight"], history["sizes"]["rows"], history["reason"]
    last_s = rows[-1][0] if rows else history["highlight_s"]
    is_forecast = highlight["status"] == "forecast"
    told = {name: value for name, value in highlight.items() if name != "outline"}
    told["peak_size"] = max([highlight["peak_size"], *(row[1] for row in rows)])
    told["was_unusual"] = highlight["assessment"] == "unusual" and not is_forecast
    if history["ended_s"] is not None:
        told["status"] = "withdrawn" if is_forecast else "ended"
        told |= {"reason": reason or "data_lost", "end": iso_time(last_s)}
    kept = {name: history[name] for name in ("opened_s", "highlight_s", "highlight", "ended_s")}
    return {**kept, "told": told, "sizes": history["sizes"] | {"last": last_s}, "is_sparse": False}


def _add_what_was_told(state: State) -> State:
    memory = msgspec.msgpack.decode(state["memory"].tobytes())
    log, feed = memory["incidents"], memory["feed"]
    log["histories"] = {name: with_told(each) for name, each in log["histories"].items()}
    statuses = [each["told"]["status"] for each in log["histories"].values()]
    log["withdrawn"] = statuses.count("withdrawn")
    log["total"] -= log["withdrawn"] + statuses.count("forecast")
    feed["last"] = feed["rows"][-1][0] if feed["rows"] else 0
    return state | {"memory": np.frombuffer(msgspec.msgpack.encode(memory), np.uint8)}


def _add_last_seen(state: State) -> State:
    names = {"key": np.empty(0, np.uint64), "id": np.empty(0, "S1")}
    fixes = {"xyz": np.empty((0, 3)), "seen_s": np.empty(0, np.int64)}
    return state | nest("last_seen", names | fixes)


MIGRATIONS = (_add_what_was_told, _add_last_seen)

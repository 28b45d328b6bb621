"""The alerts worker's Prometheus metrics."""

from collections.abc import Collection

from prometheus_client import CollectorRegistry, Counter, Gauge, ProcessCollector

from stream_engine.alerts.state import AlertState


class AlertMetrics:
    def __init__(self, hooks: Collection[str]) -> None:
        self.registry, self._hooks = CollectorRegistry(), hooks
        ProcessCollector(registry=self.registry)
        self.notices = self._counter("notices", "Notices by how a try ended", "hook", "outcome")
        self.unreadable = self._counter("unreadable", "Records that were skipped")
        self.left_out = self._counter("left_out", "Objects' events with no room to page")
        self.failing = self._gauge("hook_failing", "1 if the last request failed", "hook")
        self.ready = self._gauge("ready", "1 while /readyz succeeds")
        self._active = self._gauge("active", "1 if this worker delivers, and 0 if it stands by")
        self._held = self._gauge("held", "Open incidents whose page waits for a live feed, or room")
        self._firing = self._gauge("firing", "Open pages", "hook")
        self._waiting = self._gauge("waiting", "Notices that are not yet delivered", "hook")
        self._oldest = self._gauge(
            "oldest_waiting_timestamp_seconds", "When the oldest of them was made, or 0", "hook"
        )
        for hook in hooks:
            for outcome in ("delivered", "failed", "refused", "expired", "muted"):
                self.notices.labels(hook, outcome)
        self.show(None)

    def show(self, state: AlertState | None) -> None:
        """A worker that stands by has no state."""
        self._active.set(state is not None)
        self._held.set(len(state.held) if state else 0)
        for hook in self._hooks:
            waiting = state.outbox[hook] if state else {}
            self._firing.labels(hook).set(len(state.pages[hook]) if state else 0)
            self._waiting.labels(hook).set(len(waiting))
            self._oldest.labels(hook).set(next((n.made_s for n in waiting.values()), 0))
            if state is None:
                self.failing.labels(hook).set(0)

    def _counter(self, name: str, meaning: str, *labels: str) -> Counter:
        return Counter(name, meaning, labels, "stream_engine", "alerts", registry=self.registry)

    def _gauge(self, name: str, meaning: str, *labels: str) -> Gauge:
        return Gauge(name, meaning, labels, "stream_engine", "alerts", registry=self.registry)

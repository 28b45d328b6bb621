"""The alerts' Faust application. Its agent takes the records into the state, and its timer pages.
Neither waits for a hook."""

import contextlib
import time
from typing import Any

from stream_engine.alerts.journal import Journal, KafkaNames
from stream_engine.alerts.leader import LeaderSession
from stream_engine.alerts.metrics import AlertMetrics
from stream_engine.alerts.settings import AlertSettings
from stream_engine.core.settings import Settings
from stream_engine.kafka.client.cluster import Cluster
from stream_engine.kafka.subscriber.intake import Intake
from stream_engine.kafka.subscriber.worker import SubscriberWorker

REVIEW_S = 0.25


class AlertWorker(SubscriberWorker[LeaderSession]):
    role = "alerts"

    def __init__(self, settings: Settings) -> None:
        self._names, alerts = KafkaNames(settings), settings[AlertSettings]
        self._metrics = AlertMetrics(alerts.hooks)
        self._metrics.ready.set_function(lambda: not self.problems())
        topics = sorted(self._names.topics(), key=lambda topic: topic.name != self._names.progress)
        super().__init__(settings, topics, self._metrics.registry, alerts.port)

    def _build_app(self, cluster: Cluster, folder: str) -> Any:
        app = super()._build_app(cluster, folder)

        async def review() -> None:
            with self._guarded():
                if session := self._session:
                    is_at_end = session.intake.is_at_end(self._names.awaited)
                    session.policy.review(time.time(), is_at_end=is_at_end)
                self._metrics.show(session.state if session else None)

        app.timer(REVIEW_S)(review)
        return app

    async def _lead(self, cluster: Cluster, intake: Intake) -> None:
        self._problem = "restoring"
        journal = Journal(self._settings, cluster, self._client_id)
        async with contextlib.aclosing(journal):
            stored = await journal.load()
            self._session = LeaderSession(self._settings, stored, journal, intake, self._metrics)
            await self._session.run()

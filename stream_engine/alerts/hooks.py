"""Each kind of hook: the request that carries notices to it, and the habits that it asks for."""

import base64
import hmac
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Hashable, Sequence
from datetime import tzinfo
from typing import Any, ClassVar
from urllib.parse import urlsplit

import msgspec

from stream_engine.alerts.settings import HookSettings
from stream_engine.alerts.state import Notice
from stream_engine.alerts.wording import summary
from stream_engine.core.times import iso_time, local_time

RETRY_FOR_S = 72 * 3600


class Hook(ABC):
    max_batch: ClassVar[int] = 1
    spacing_s: ClassVar[float] = 0
    """The least time from an answer to the next request."""
    retry_spacing_s: ClassVar[float] = 0
    """The same, after a failure that calls for another try."""
    refusals: ClassVar[tuple[int, ...]] = (400, 413)
    """The statuses after which the same request can never succeed."""
    stale_after_s: ClassVar[float] = 3600
    """A start that is older than this is given up if its page has closed."""

    def __init__(
        self, name: str, settings: HookSettings, pipeline: str, zone: tzinfo | None
    ) -> None:
        self.name, self.settings, self._pipeline, self._zone = name, settings, pipeline, zone

    @property
    def url(self) -> str:
        """A secret."""
        return self.settings.url.get_secret_value() if self.settings.url else ""

    @property
    def rate_key(self) -> Hashable | None:
        """What the receiver counts requests by, if it limits them. A secret."""
        return (self.url, self.settings.secret) if self.spacing_s else None

    @abstractmethod
    def payload(self, notices: Sequence[Notice], now_s: float) -> Any: ...

    def headers(self, notices: Sequence[Notice], body: bytes, now_s: float) -> dict[str, str]:
        return {}

    def _summary(self, notice: Notice) -> str:
        object_id = self._named(notice).get("object")
        if notice.change is None:
            return summary(notice, object_id)
        going_on = summary(msgspec.structs.replace(notice, state="firing"), object_id)
        return f"{notice.handling.sentence(notice.change, self._zone)} {going_on}"

    def _named(self, notice: Notice) -> dict[str, str]:
        """The object, if the notice is of one and this hook asks for its id."""
        object_id = notice.event.object_id
        return {"object": object_id} if object_id and self.settings.object_ids else {}


class Webhook(Hook):
    """Standard Webhooks. The body is the event, with extension attributes."""

    refusals = ()
    stale_after_s = RETRY_FOR_S

    def payload(self, notices: Sequence[Notice], now_s: float) -> Any:
        (notice,) = notices
        event = msgspec.json.decode(notice.event.message)
        return event | {
            "alert": notice.state,
            "summary": self._summary(notice),
            **self._named(notice),
            **notice.handling.fields(notice.change),
        }

    def headers(self, notices: Sequence[Notice], body: bytes, now_s: float) -> dict[str, str]:
        (notice,) = notices
        key, timestamp = f"{notice.event.id}-{notice.state}", str(int(now_s))
        if notice.handling.revision:
            key += f"-{notice.handling.revision}" + f"-{notice.change}" * bool(notice.change)
        signed = f"{key}.{timestamp}.".encode() + body
        digests = (hmac.digest(secret, signed, "sha256") for secret in self.settings.signing_keys)
        return {
            "webhook-id": key,
            "webhook-timestamp": timestamp,
            "webhook-signature": " ".join(f"v1,{base64.b64encode(d).decode()}" for d in digests),
        }


class Alertmanager(Hook):
    """It resolves an alert that is not repeated, and forgets them all when it restarts."""

    max_batch = 200
    REPEAT_S = 60
    VALID_FOR_S = 240
    REPEAT_RESOLVED_FOR_S = 300

    @property
    def url(self) -> str:
        parts = urlsplit(super().url)
        root = parts.path.rstrip("/").removesuffix("/api/v2/alerts")
        return parts._replace(path=f"{root}/api/v2/alerts").geturl()

    def payload(self, notices: Sequence[Notice], now_s: float) -> Any:
        return [self._alert(notice, now_s) for notice in notices]

    def _alert(self, notice: Notice, now_s: float) -> dict[str, Any]:
        # Labels are the alert's identity, so they stay as they were when the page opened.
        first, facts = notice.page.event, notice.event.data
        ends_s = now_s + self.VALID_FOR_S if notice.state == "firing" else notice.made_s
        if first.is_of_object:  # It tells nobody of an alert that resolves within `group_wait`.
            ends_s = max(ends_s, notice.page.opened_s + self.VALID_FOR_S)
        return {
            "labels": {
                "alertname": "StreamEngineIncident",
                "pipeline": self._pipeline,
                "incident": first.subject,
                "kind": first.data.kind,
                "assessment": first.data.assessment,
                "severity": _severity(notice),
                **({"zone": first.data.zone} if first.data.zone else {}),
                **({"route": first.data.route} if first.data.route else {}),
            },
            "annotations": {
                "summary": self._summary(notice),
                "size": str(facts.size),
                **dict(zip(("lon", "lat"), map(str, facts.center or ()), strict=False)),
                **self._named(notice),
                **notice.handling.fields(None),
            },
            "startsAt": iso_time(notice.page.opened_s),
            "endsAt": iso_time(max(ends_s, notice.page.opened_s)),
        }


class Slack(Hook):
    """It takes about one message a second, so a burst becomes one message."""

    max_batch = 1000
    spacing_s = 1
    _MAX_LINES = 15

    def payload(self, notices: Sequence[Notice], now_s: float) -> Any:
        ranked = sorted(notices, key=_urgency, reverse=True)
        lines = [self._line(notice) for notice in ranked[: self._MAX_LINES]]
        if rest := ranked[self._MAX_LINES :]:
            counts = Counter[str](notice.change or notice.state for notice in rest)
            more = (f"{counts[name]} more {name}" for name in {"firing": 0, "resolved": 0} | counts)
            lines.append(f"And {', and '.join(more)}.")
        text = "\n".join(lines).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
        return {"text": text, "mrkdwn": False, "unfurl_links": False, "unfurl_media": False}

    def _line(self, notice: Notice) -> str:
        time = local_time(notice.event.time.timestamp(), self._zone)
        origin = self._pipeline, notice.event.subject, time
        label = (notice.change or notice.state).upper()
        return f"[{label}] {self._summary(notice)} ({', '.join(origin)})"


class PagerDuty(Hook):
    """Events API v2. It takes 120 events a minute for a routing key, and asks for 30 s between
    retries."""

    spacing_s = 0.5
    retry_spacing_s = 30

    @property
    def url(self) -> str:
        return super().url or "https://events.pagerduty.com/v2/enqueue"

    def payload(self, notices: Sequence[Notice], now_s: float) -> Any:
        (notice,), secret = notices, self.settings.secret
        event, verb = notice.event, "trigger" if notice.state == "firing" else "resolve"
        if notice.change == "acknowledged":
            verb = "acknowledge"
        action = {
            "routing_key": secret and secret.get_secret_value(),
            "event_action": verb,
            "dedup_key": f"{self._pipeline[:54]}/{event.subject}",  # At most 255 characters.
        }
        details = {
            "summary": self._summary(notice)[:1024],
            "source": self._pipeline,
            "severity": _severity(notice),
            "timestamp": iso_time(event.time.timestamp()),
            "class": event.data.kind,
            "custom_details": event.data,
        }
        return {**action, "payload": details} if verb == "trigger" else action


def make_hook(name: str, settings: HookSettings, pipeline: str, zone: tzinfo | None = None) -> Hook:
    """The time zone is for text that people read. A timestamp for a program is in UTC."""
    kinds: dict[str, type[Webhook | Alertmanager | Slack | PagerDuty]] = {
        "webhook": Webhook,
        "alertmanager": Alertmanager,
        "slack": Slack,
        "pagerduty": PagerDuty,
    }
    return kinds[settings.type](name, settings, pipeline, zone)


def _urgency(notice: Notice) -> tuple[bool, float, int]:
    is_start = notice.state == "firing" and notice.change is None
    return is_start, notice.event.data.score, notice.event.data.objects_affected


def _severity(notice: Notice) -> str:
    assessment = notice.page.event.data.assessment
    return {"unusual": "critical", "learning": "warning"}.get(assessment, "info")

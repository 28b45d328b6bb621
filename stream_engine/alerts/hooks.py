"""Each kind of hook: the request that carries notices to it, and the habits that it asks for."""

import base64
import hmac
import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Hashable, Sequence
from typing import Any, ClassVar
from urllib.parse import urlsplit

import msgspec

from stream_engine.alerts.presentation import PLAIN, Presentation
from stream_engine.alerts.settings import HookSettings
from stream_engine.alerts.state import Notice
from stream_engine.alerts.wording import summary
from stream_engine.core.times import iso_time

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
        self, name: str, settings: HookSettings, pipeline: str, shown: Presentation
    ) -> None:
        self.name, self.settings, self._pipeline, self._shown = name, settings, pipeline, shown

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
        return summary(notice, self._shown, with_ids=self.settings.object_ids)

    def _link(self, notice: Notice) -> dict[str, str]:
        link = self._shown.link(notice.event, with_ids=self.settings.object_ids)
        return {"link": link} if link else {}

    def _members(self, notice: Notice) -> dict[str, Any]:
        """If the notice is of an incident and this hook asks for ids."""
        members = notice.event.members if self.settings.object_ids else None
        return {"members": members.ids, "member_count": members.count} if members else {}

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
            "data": event["data"] | self._members(notice),
            # A receiver pages for `firing`, and must not page again for an acknowledgement.
            "alert": notice.change if notice.is_acknowledgement else notice.state,
            "summary": self._summary(notice),
            **self._link(notice),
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
        link, members = self._link(notice), self._members(notice)
        shared = first.data.shared.items()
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
                **({"fleet": first.data.fleet} if first.data.fleet else {}),
                **{f"shared_{re.sub('[^A-Za-z0-9]', '_', name)}": value for name, value in shared},
            },
            "annotations": {
                "summary": self._summary(notice),
                "size": str(facts.size),
                **dict(zip(("lon", "lat"), map(str, facts.center or ()), strict=False)),
                **({"place": facts.place} if facts.place else {}),
                **link,
                **({"members": ", ".join(members["members"])} if members else {}),
                **({"member_count": str(members["member_count"])} if members else {}),
                **self._named(notice),
                **notice.handling.fields(None),
            },
            "generatorURL": link.get("link", ""),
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
        label = (notice.change or notice.state).upper()
        origin = f"({self._pipeline}, {notice.event.subject})"
        return " ".join((f"[{label}]", self._summary(notice), origin, *self._link(notice).values()))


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
        names = filter(None, (self._pipeline[:54], event.data.fleet, event.subject))
        action = {
            "routing_key": secret and secret.get_secret_value(),
            "event_action": verb,
            "dedup_key": "/".join(names),  # At most 255 characters.
        }
        details = {
            "summary": self._summary(notice)[:1024],
            "source": self._pipeline,
            "severity": _severity(notice),
            "timestamp": iso_time(event.time.timestamp()),
            "class": event.data.kind,
            "custom_details": msgspec.structs.asdict(event.data) | self._members(notice),
        }
        links = [{"href": link, "text": "Show on the map"} for link in self._link(notice).values()]
        trigger = {"payload": details} | ({"links": links} if links else {})
        return action | trigger if verb == "trigger" else action


def make_hook(
    name: str, settings: HookSettings, pipeline: str, shown: Presentation = PLAIN
) -> Hook:
    kinds: dict[str, type[Webhook | Alertmanager | Slack | PagerDuty]] = {
        "webhook": Webhook,
        "alertmanager": Alertmanager,
        "slack": Slack,
        "pagerduty": PagerDuty,
    }
    return kinds[settings.type](name, settings, pipeline, shown)


def _urgency(notice: Notice) -> tuple[bool, float, int]:
    is_start = notice.state == "firing" and notice.change is None
    return is_start, notice.event.data.score, notice.event.data.objects_affected


def _severity(notice: Notice) -> str:
    assessment = notice.page.event.data.assessment
    return {"unusual": "critical", "learning": "warning"}.get(assessment, "info")

"""The hooks that incidents are delivered to, and their routes: `docs/guides/alerts.md`."""

import base64
from collections.abc import Mapping
from typing import Annotated, Literal, Self, get_args

from pydantic import (
    AnyHttpUrl,
    BeforeValidator,
    Field,
    SecretStr,
    StringConstraints,
    ValidationInfo,
    field_validator,
    model_validator,
)

from stream_engine.analyzers.incidents.events import Kind
from stream_engine.analyzers.incidents.value_names import value_name
from stream_engine.core.settings.base import Section, TextList

ASSESSMENTS = ("unusual", "learning", "routine", "muted")
INCIDENTS = "incident"
TOPICS = {
    INCIDENTS: "incidents",
    "visit.started": "places",
    "visit.overstayed": "places",
    "stop.started": "places",
    "match.found": "patterns",
}
"""What a hook can page for, and where that is published."""


def _as_texts(value: object) -> object:
    """A line, a berth or a fleet is often typed as a number."""
    if isinstance(value, list):
        return [str(each) if type(each) is int else each for each in value]
    return str(value) if type(value) is int else value


_Names = Annotated[TextList, BeforeValidator(_as_texts)]


def _may_be_partial(info: ValidationInfo) -> bool:
    """A file and the environment each hold part of a hook, and other commands may get only one."""
    return info.context is not None and not info.context.get("sends_alerts")


class HookSettings(Section):
    type: Literal["webhook", "alertmanager", "slack", "pagerduty"]
    url: SecretStr | None = None
    secret: SecretStr | None = None
    """A webhook's signing secrets, or PagerDuty's routing key."""
    timeout_s: float = Field(default=15, gt=0, le=120)

    events: TextList = (INCIDENTS,)
    assessments: TextList = ("unusual", "learning")
    kinds: TextList = get_args(Kind)
    shared: dict[str, Annotated[_Names, Field(min_length=1)]] = Field(default={})
    """By attribute, the values of which an incident's members must share one."""
    fleets: _Names = ()
    zones: _Names = ()
    min_size: int = Field(default=0, ge=0)
    forecasts: bool = False
    routes: _Names = ()
    object_ids: bool = False

    def takes_shared(self, shared: Mapping[str, str]) -> bool:
        return all(
            shared.get(name) in {value_name(name, value) for value in values}
            for name, values in self.shared.items()
        )

    @property
    def signing_keys(self) -> list[bytes]:
        """Several, while a secret is being rotated."""
        texts = self.secret.get_secret_value().split() if self.secret else []
        return [base64.b64decode(text.removeprefix("whsec_"), validate=True) for text in texts]

    @field_validator("url", "secret", mode="before")
    @classmethod
    def _trim(cls, value: object) -> object:
        """A pasted secret often ends in a line break, and an unset variable is often empty."""
        return value.strip() or None if isinstance(value, str) else value

    @field_validator("url")
    @classmethod
    def _check_url(cls, url: SecretStr | None) -> SecretStr | None:
        if url is not None and not _is_web_address(url.get_secret_value()):
            raise ValueError("should be an http:// or https:// address")
        return url

    @field_validator("events", "assessments", "kinds")
    @classmethod
    def _check_names(cls, names: tuple[str, ...], info: ValidationInfo) -> tuple[str, ...]:
        choices = {"events": tuple(TOPICS), "assessments": ASSESSMENTS, "kinds": get_args(Kind)}
        known = choices[info.field_name or ""]
        if not names or set(names) - set(known):
            raise ValueError(f"should be one or more of {', '.join(known)}")
        return names

    @model_validator(mode="after")
    def _check_needs(self, info: ValidationInfo) -> Self:
        if _may_be_partial(info):
            return self
        if self.url is None and self.type != "pagerduty":
            raise ValueError("needs url")
        if self.type == "pagerduty" and self.secret is None:
            raise ValueError("needs secret, the integration's routing key")
        if self.type in ("alertmanager", "slack") and self.secret is not None:
            raise ValueError(f"takes no secret: the url is all that {self.type} needs")
        if self.routes and "match.found" not in self.events:
            raise ValueError("has routes, so its events need match.found")
        if self.type == "webhook" and not self._can_sign():
            raise ValueError(
                "needs secret: whsec_ and 24 to 64 bytes in base64, as from "
                "`echo whsec_$(openssl rand -base64 32)`"
            )
        return self

    def _can_sign(self) -> bool:
        try:
            keys = self.signing_keys
        except ValueError:
            return False
        return bool(keys) and all(24 <= len(key) <= 64 for key in keys)


def _is_web_address(text: str) -> bool:
    try:
        AnyHttpUrl(text)
    except ValueError:  # Its message would repeat the address.
        return False
    return "://" in text and len(text.split()) == 1


HookName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_-]{1,64}$")]


class AlertSettings(Section):
    section = "alerts"
    hooks: dict[HookName, HookSettings] = Field(default={}, max_length=100)
    max_delay_s: float = Field(default=600, ge=0)
    port: int = Field(default=9474, ge=0, le=65_535)

    @field_validator("hooks", mode="before")
    @classmethod
    def _leave_out_untyped(cls, hooks: object, info: ValidationInfo) -> object:
        if not (_may_be_partial(info) and isinstance(hooks, dict)):
            return hooks
        return {name: h for name, h in hooks.items() if not isinstance(h, dict) or "type" in h}

    @property
    def wants_members(self) -> bool:
        return any(hook.object_ids and INCIDENTS in hook.events for hook in self.hooks.values())

    @property
    def topics(self) -> list[str]:
        """The parts of their names that follow the pipeline's. Incidents are always followed."""
        asked = (name for hook in self.hooks.values() for name in hook.events)
        return sorted({TOPICS[name] for name in (INCIDENTS, *asked)})

"""A test alert, sent straight to every hook whatever its route. It needs no broker."""

import asyncio
import time
import uuid

from stream_engine.alerts.attempt import attempt, open_session
from stream_engine.alerts.hooks import Alertmanager, Hook, make_hook
from stream_engine.alerts.incident_event import as_incident_event
from stream_engine.alerts.presentation import Presentation
from stream_engine.alerts.settings import AlertSettings
from stream_engine.alerts.state import Notice, Page
from stream_engine.analyzers.incidents import events
from stream_engine.core.events import Event
from stream_engine.core.settings import Settings
from stream_engine.core.times import iso_time

_RING = [[-0.001, -0.001], [0.001, -0.001], [0.0, 0.001], [-0.001, -0.001]]


async def send_test_alert(settings: Settings) -> dict[str, str | None]:
    """Each hook's problem, if it has one."""
    notices = _notices(settings.name, int(time.time()))
    hooks = [
        make_hook(name, hook, settings.name, Presentation.of(settings))
        for name, hook in settings[AlertSettings].hooks.items()
    ]
    problems = await asyncio.gather(*(_try(hook, notices) for hook in hooks))
    return dict(zip(settings[AlertSettings].hooks, problems, strict=True))


async def _try(hook: Hook, notices: list[Notice]) -> str | None:
    # Alertmanager tells nobody of an alert that resolves at once. This one lapses by itself.
    async with open_session() as session:
        for notice in notices[:1] if isinstance(hook, Alertmanager) else notices:
            if problem := (await attempt(session, hook, [notice])).problem:
                return problem
            await asyncio.sleep(hook.spacing_s)
    return None


def _notices(pipeline: str, now_s: int) -> list[Notice]:
    subject = f"test-{uuid.uuid4().hex[:16]}"
    started: events.IncidentData = {
        "kind": "gathering",
        "summary": "This is a test of the hook.",
        "score": 1,
        "assessment": "unusual",
        "start": iso_time(now_s),
        "center": [0.0, 0.0],
        "outline": {"type": "Polygon", "coordinates": [_RING]},
        "size": 25,
        "staying": 25,
        "expected_size": 0,
        "peak_size": 25,
        "zone": "TEST ALERT",
        "place": None,
        "shared": {},
        "capacity": None,
        "classes": {},
        "split_from": None,
        "merged_from": [],
    }
    ended: events.EndedData = {
        **started,
        "reason": "dispersed",
        "end": iso_time(now_s),
        "merged_into": None,
        "was_unusual": True,
    }
    page = Page(as_incident_event(Event(events.STARTED, subject, now_s, started), pipeline), now_s)
    end = as_incident_event(Event(events.ENDED, subject, now_s, ended), pipeline)
    return [
        Notice("firing", page.event, page, now_s),
        Notice("resolved", end, page, now_s),
    ]

"""`alerts`: delivers incidents to hooks."""

from typing import TYPE_CHECKING, Annotated

import typer

from stream_engine.cli.options import Config, Overrides
from stream_engine.core.errors import EngineError, InputError
from stream_engine.core.extras import require_extra

if TYPE_CHECKING:
    from stream_engine.core.settings import Settings


def command(
    test: Annotated[
        bool, typer.Option("--test", help="Send a test alert to every hook, and exit.")
    ] = False,
    config: Config = None,
    overrides: Overrides = None,
) -> None:
    """Deliver incidents to webhooks, Alertmanager, Slack and PagerDuty."""
    from stream_engine.alerts.filters import check_filters
    from stream_engine.alerts.settings import AlertSettings
    from stream_engine.configuration import load_settings

    settings = load_settings(config, overrides, sends_alerts=True)
    if not settings[AlertSettings].hooks:
        raise InputError(
            "No hook is set. Give one a name, a type (webhook, alertmanager, slack or pagerduty) "
            "and a URL, as in --set alerts.hooks.ops.type=alertmanager "
            "--set alerts.hooks.ops.url=http://127.0.0.1:9093. See docs/guides/alerts.md."
        )
    check_filters(settings)
    (_send_test if test else _deliver)(settings)


def _send_test(settings: "Settings") -> None:
    import asyncio

    from stream_engine.alerts.test_alert import send_test_alert

    problems = asyncio.run(send_test_alert(settings))
    for hook, problem in problems.items():
        print(f"{hook}: {f'failed: {problem}' if problem else 'delivered'}")
    if failed := [hook for hook, problem in problems.items() if problem]:
        raise EngineError(f"The test alert did not reach {', '.join(failed)}.")


def _deliver(settings: "Settings") -> None:
    require_extra("alerts", "This command", "faust")
    from stream_engine.alerts.worker import AlertWorker
    from stream_engine.cli.serving import serve

    worker = AlertWorker(settings)
    serve(worker.run, worker.stop)

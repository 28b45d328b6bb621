"""The whole deployment, on real Kafka, PostGIS, Prometheus and Alertmanager."""

import json
import math
import re
import signal
import time

import pytest
import yaml
from standardwebhooks import Webhook

from stream_engine.core.times import iso_time
from stream_engine.simulation.happenings import CYCLE_S
from tests.alerts.stage import SECRET, Receiver
from tests.deploy.stack import Stack
from tests.deploy.tools import DEPLOY, SECRETS, dashboards
from tests.support.exports import query as ask_database

WORKERS = ("worker-1", "worker-2")
COMPILE_S = 900


@pytest.fixture(scope="module")
def stack(bootstrap, postgis, tmp_path_factory):
    with Stack(bootstrap, postgis, tmp_path_factory.mktemp("stack")) as stack:
        stack.start_prometheus()
        for worker in WORKERS:  # The second finds the kernels compiled.
            stack.start(worker)
            stack.wait_for(lambda: stack.is_healthy(worker), worker, COMPILE_S)  # noqa: B023
        stack.start("export")
        yield stack


@pytest.fixture(scope="module")
def receiver():
    with Receiver() as receiver:
        yield receiver


@pytest.fixture(scope="module")
def rally_alerts(stack, receiver):
    """Plays a past rally. The alerts worker is killed while it retries the start, and stopped
    while it retries the end. Gives what the webhook and Alertmanager's receiver got."""
    cycle_s = (int(time.time()) - 9000) // CYCLE_S * CYCLE_S
    middle_s = cycle_s + 3000
    # To the alerts worker, the rally's start is in a backfill, and its middle is the present.
    settings = receiver.webhook("ops") | {"alerts.max_delay_s": time.time() - middle_s + 900}

    def play(start_s, minutes):
        past = round((time.time() - start_s) / 60)
        feed = stack.start("feed", "--past", past, "--minutes", minutes)
        stack.wait_for(lambda: feed.poll() == 0, "the feed")

    def is_rally(data):
        """Its 45 visitors arrive in the 4 minutes before minute 20."""
        return iso_time(cycle_s + 900) < data["start"] < iso_time(cycle_s + 1320)

    def webhook_tries(state):
        tries = [request for request in receiver.tried("/ops") if is_rally(request.json["data"])]
        return [request for request in tries if request.json["alert"] == state]

    def notified():
        subjects = {request.json["subject"] for request in webhook_tries("firing")}
        alerts = [alert for r in receiver.taken("/incidents") for alert in r.json["alerts"]]
        return [alert["status"] for alert in alerts if alert["labels"]["incident"] in subjects]

    def interrupt_and_deliver(state, number):
        stack.wait_for(lambda: len(webhook_tries(state)) >= 2, f"a retry of {state}")
        stack.stop("alerts", number)
        stack.start_alertmanager(receiver.url)
        receiver.answers["/ops"] = 200
        stack.start("alerts", settings=settings)
        stack.wait_for(lambda: webhook_tries(state)[-1].status == 200, f"the webhook's {state}")
        stack.wait_for(lambda: state in notified(), f"Alertmanager's {state}")

    receiver.answers["/ops"] = 503
    stack.start("alerts", settings=settings)
    stack.wait_for(lambda: stack.is_healthy("alerts"), "the alerts worker")
    play(cycle_s, 50)
    interrupt_and_deliver("firing", signal.SIGKILL)
    receiver.answers["/ops"] = 503
    stack.stop("alertmanager")
    play(middle_s, 32)
    interrupt_and_deliver("resolved", signal.SIGTERM)
    return lambda: (webhook_tries("firing") + webhook_tries("resolved"), notified())


@pytest.fixture(scope="module")
def live(stack, rally_alerts):
    def delay_s():
        delay = 'time() - stream_engine_tick_timestamp_seconds{unit="detector"}'
        found = stack.ask_prometheus("query", query=delay)["result"]
        return float(found[0]["value"][1]) if found else math.inf

    stack.start("feed")
    stack.wait_for(lambda: delay_s() < 240, "the feed to reach the present")
    return stack


def test_a_rally_fires_once_and_resolves_once_across_a_kill_and_a_stop(live, rally_alerts):
    tries, notified = rally_alerts()
    taken = [Webhook(SECRET).verify(r.body, r.headers) for r in tries if r.status == 200]
    assert [event["alert"] for event in taken] == notified == ["firing", "resolved"]
    assert len({request.headers["webhook-id"] for request in tries}) == 2
    assert taken[1]["data"]["reason"] == "dispersed"
    assert taken[1]["data"]["peak_size"] >= 45


def test_every_dashboard_query_returns_data(live):
    def has_data(query):
        query = query.replace("$__rate_interval", "1m").replace("$horizon", horizon)
        span = {"start": time.time() - 900, "end": time.time(), "step": 2}
        found = live.ask_prometheus("query_range", query=query, **span)["result"]
        return any(math.isfinite(float(value)) for each in found for _, value in each["values"])

    variable, fleet = (v for board in dashboards() for v in board["templating"].get("list", []))
    series, label = re.fullmatch(r"label_values\((\w+), (\w+)\)", variable["query"]).groups()
    horizon = max(live.ask_prometheus(f"label/{label}/values", **{"match[]": series}), key=int)
    targets = [t for board in dashboards() for panel in board["panels"] for t in panel["targets"]]
    assert [t["expr"] for t in targets if "expr" in t and not has_data(t["expr"])] == []

    token = {"Authorization": f"Bearer {SECRETS['MAP_TOKEN']}"}
    for target in (target for target in targets if "url" in target):
        url = target["url"].replace(f"${{{fleet['name']}:percentencode}}", fleet["query"])
        for worker in WORKERS:
            fetch = lambda: json.loads(live.get(worker, url, token))  # noqa: B023, E731
            row, *_ = live.wait_for(fetch, f"incidents from {worker}")
            assert {column["selector"] for column in target["columns"]} <= set(row)


def test_the_rally_is_in_the_database(live):
    live.wait_for(lambda: live.is_healthy("export"), "the exporter")
    rallies = "SELECT 1 FROM stream_engine.incidents WHERE peak_size >= 45 AND reason = 'dispersed'"
    assert live.wait_for(lambda: ask_database(live.database, rallies), "the rally")


def test_the_rules_use_metrics_that_exist_and_reach_alertmanager(live):
    rules = (DEPLOY / "prometheus/rules.yml").read_text()
    # It has a series only while a fleet is stalled, which tests/kafka/test_fleets.py brings about.
    stalled = "stream_engine_fleet_stalled_since_seconds"
    assert f"# TYPE {stalled} gauge" in live.get("worker-1", "/metrics").decode()
    for selector in set(re.findall(r"stream_engine_\w+(?:{.*?})?", rules)) - {stalled}:
        assert live.ask_prometheus("series", **{"match[]": selector}), selector
    (group,) = live.ask_prometheus("rules")["groups"]
    assert {rule["health"] for rule in group["rules"]} == {"ok"}
    assert len(group["rules"]) == len(yaml.safe_load(rules)["groups"][0]["rules"])
    assert live.ask_prometheus("alertmanagers")["activeAlertmanagers"]
    assert {t["health"] for t in live.ask_prometheus("targets")["activeTargets"]} == {"up"}

"""What can be checked without running anything."""

import os
import re
import shutil
from pathlib import Path

import pytest
import yaml

from deploy.grafana import build_dashboards
from tests.deploy.tools import (
    DEPLOY,
    ROOT,
    SECRETS,
    compose_config,
    compose_services,
    dashboards,
    require,
    run,
)


@pytest.mark.parametrize("check", ["check config prometheus.yml", "test rules rules.test.yml"])
def test_promtool_passes(check):
    done = run(require("promtool"), *check.split(), cwd=DEPLOY / "prometheus")
    assert done.returncode == 0, done.stdout + done.stderr


def test_every_rule_is_seen_to_fire():
    (group,) = yaml.safe_load((DEPLOY / "prometheus/rules.yml").read_text())["groups"]
    tested = re.findall(r'alertname="(\w+)"', (DEPLOY / "prometheus/rules.test.yml").read_text())
    assert {rule["alert"] for rule in group["rules"]} == set(tested)


@pytest.mark.parametrize(
    ("alert", "receiver"),
    [("StreamEngineIncident", "incidents"), ("StreamEngineFeedSilent", "engine-health")],
)
def test_alertmanager_keeps_incidents_apart_from_health(alert, receiver):
    config = f"--config.file={DEPLOY / 'alertmanager/alertmanager.yml'}"
    done = run(require("amtool"), "config", "routes", "test", config, f"alertname={alert}")
    assert done.stdout.split() == [receiver]


def test_every_service_is_pinned_checked_and_on_loopback():
    for name, service in compose_services().items():
        assert "build" in service or re.search(r":v?\d+\.\d+\.\d+$", service["image"]), name
        assert service["healthcheck"]["test"], name
        assert all(port["host_ip"] == "127.0.0.1" for port in service.get("ports", [])), name
        mounts = [each for each in service.get("volumes", []) if each["type"] == "bind"]
        assert all(Path(each["source"]).exists() and each["read_only"] for each in mounts), name


@pytest.mark.parametrize("missing", SECRETS)
def test_compose_refuses_to_start_without_a_secret(missing):
    done = compose_config(SECRETS | {missing: ""})
    assert done.returncode != 0
    assert missing in done.stderr


def test_the_first_start_makes_private_secrets_and_later_ones_keep_them(tmp_path):
    (tmp_path / "deploy").mkdir()
    script, docker = shutil.copy(DEPLOY / "up.sh", tmp_path / "deploy"), tmp_path / "docker"
    docker.write_text('#!/bin/sh\necho "$@"\n')
    docker.chmod(0o755)
    environment, made = {"PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}"}, []
    for _ in range(2):
        assert run(script, env=environment).stdout.startswith("compose up --build --wait\n")
        made.append((tmp_path / ".env").read_text())
    assert made[0] == made[1]
    secrets = dict(re.findall(r"(\w+)=([0-9a-f]{32})\n", made[0]))
    assert set(secrets) == set(SECRETS)
    assert len(set(secrets.values())) == len(SECRETS)
    assert (tmp_path / ".env").stat().st_mode & 0o077 == 0


def test_the_image_is_not_root_and_gets_only_what_it_copies():
    lines = [line.split() for line in (DEPLOY / "Dockerfile").read_text().splitlines() if line]
    assert [words[1] for words in lines if words[0] == "USER"] == ["10001:10001"]
    copies = [words[1:-1] for words in lines if words[0] == "COPY" and "--from" not in words[1]]
    copied = {source for sources in copies for source in sources}
    assert copied == set(re.findall(r"^!([^/\n]+)", (ROOT / ".dockerignore").read_text(), re.M))
    assert all((ROOT / source).exists() for source in copied)


def test_the_dashboards_are_current():
    written = {path.name: path.read_text() for path in build_dashboards.FOLDER.iterdir()}
    assert written == build_dashboards.render(), "Run: python deploy/grafana/build_dashboards.py"


def test_the_dashboards_use_the_provisioned_data_sources():
    provisioned = DEPLOY / "grafana/provisioning/datasources/stream-engine.yml"
    sources = {
        (s["type"], s["uid"]) for s in yaml.safe_load(provisioned.read_text())["datasources"]
    }
    used = [panel["datasource"] for board in dashboards() for panel in board["panels"]]
    assert {(source["type"], source["uid"]) for source in used} == sources


def test_maps_have_an_open_base_map_and_the_incident_table_has_its_own_order():
    panels = [panel for board in dashboards() for panel in board["panels"]]
    maps = [panel for panel in panels if panel["type"] == "geomap"]
    assert {panel["options"]["basemap"]["type"] for panel in maps} == {"osm-standard"}
    (listing,) = (panel for panel in panels if panel["title"] == "Most urgent first")
    ((name, order),) = ((t["id"], t["options"]["indexByName"]) for t in listing["transformations"])
    columns = [column["text"] for column in listing["targets"][0]["columns"]]
    assert (name, sorted(order, key=order.get)) == ("organize", columns)

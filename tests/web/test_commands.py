"""`replay --report` and `demo`, as a user runs them."""

import json
import re
import socket
import subprocess
import time
from urllib.request import urlopen

import pytest

from stream_engine.core.identity import strings
from tests.support.command import COMMAND, run_command
from tests.support.maps import document_in, frames_of, rally, unpack


@pytest.fixture
def pings(tmp_path):
    scene, path = rally(), tmp_path / "input" / "pings.csv"
    rows = zip(strings(scene.id), scene.time_us // 10**6, scene.lon, scene.lat, strict=True)
    lines = [f"{name},{1_700_000_040 + time_s},{lon},{lat}" for name, time_s, lon, lat in rows]
    path.parent.mkdir()
    path.write_text("\n".join(["id,time,lon,lat", *lines, "lost,1700000040,0,0"]))
    return path


def test_a_report_holds_ids_only_when_asked(pings, tmp_path):
    path = tmp_path / "report.html"
    done = run_command("replay", pings.parent, "--report", path)
    assert (done.returncode, done.stdout) == (0, "")
    assert f"Report: {path}" in done.stderr
    html = path.read_text("utf-8")
    document = document_in(html)
    unpacked = [frames_of(document), *(unpack(document[part]) for part in ("histories", "roads"))]
    assert "cab-" not in html + json.dumps(unpacked)
    assert (document["total_incidents"], document["rejected"]) == (1, {"null_island": 1})
    assert "Vladimir Agafonkin" in html

    done = run_command("replay", "-", "--report", "-", "--report-ids", input=pings.read_text())
    assert "cab-0" in frames_of(document_in(done.stdout))[0]["traffic"]["ids"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--report", "input/pings.csv"], "is an input"),
        (["--report", "missing/report.html"], "does not exist"),
        (["--report", "same", "--out", "./same"], "its own file"),
        (["--report-ids"], "needs --report"),
    ],
)
def test_outputs_that_would_do_harm_are_refused(pings, tmp_path, options, cause):
    before = pings.read_bytes()
    done = run_command("replay", "input", *options, cwd=tmp_path)
    assert (done.returncode, pings.read_bytes()) == (2, before)
    assert cause in done.stderr


def test_a_replay_that_rejects_most_pings_fails_with_the_cause(tmp_path):
    rows = [f"a,{1_700_000_000 + second},{second % 170},10" for second in range(1, 200)]
    (tmp_path / "pings.csv").write_text("\n".join(["id,time,lon,lat", *rows]))
    done = run_command("replay", tmp_path / "pings.csv", "--only", "gathering")
    assert done.returncode == 2
    assert "mainly as jump" in done.stderr


def test_the_demo_tells_the_staged_from_the_routine(tmp_path):
    done = run_command("demo", "--set", "http.port=0", cwd=tmp_path)
    path = tmp_path / "demo-report.html"
    assert done.returncode == 0
    assert str(path) in done.stderr
    histories = unpack(document_in(path.read_text("utf-8"))["histories"])
    started = [each["highlight"] for each in histories if each["highlight"]["status"] == "active"]
    assert sorted((each["assessment"], each["kind"]) for each in started) == [
        ("routine", "gathering"),  # The depot
        ("unusual", "closure"),
        *[("unusual", "gathering")] * 2,  # The rally and the meeting
        *[("unusual", "slowdown")] * 2,  # One of them is the jam
    ]


def test_a_slow_demo_serves_its_map_though_its_port_is_taken(tmp_path):
    options = ["--objects", "50", "--speed", "30", "--no-learn"]
    with socket.create_server(("127.0.0.1", 0)) as taken:
        options += ["--set", f"http.port={taken.getsockname()[1]}"]
        command = [*COMMAND, "demo", *options]
        with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as demo:
            try:
                url, times = re.search(r"http://\S+", demo.stderr.readline())[0], set()
                while len(times) < 2:
                    time.sleep(0.3)
                    with urlopen(f"{url}map/status.json", timeout=120) as answer:
                        if json.load(answer)["made_s"] is None:
                            continue
                    with urlopen(f"{url}map/document.json", timeout=120) as answer:
                        times.add(json.load(answer)["frames"][0][0])
            finally:
                demo.terminate()
    assert max(times) - min(times) <= 30 * 60

"""The wheel and a git URL, each in an environment with the declared dependencies and no others.

Those are linked in from the tests' own environment, so that nothing is downloaded.
"""

import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from importlib.metadata import Distribution, distribution
from pathlib import Path

from packaging.requirements import Requirement

from scripts.kafka_broker import free_port
from stream_engine.core import identity
from stream_engine.core.kernel_cache import cache_folder
from tests.support.kafka import read_topic, wait_until
from tests.support.pipeline import Pipeline

PROJECT = Path(__file__).parents[2]
PIP = [sys.executable, "-m", "pip", "--quiet"]
OFFLINE = ["--no-index", "--no-deps", "--no-build-isolation"]


def link_dependencies(requirements, site):
    for requirement in map(Requirement, requirements or ()):
        if requirement.marker and not requirement.marker.evaluate({"extra": ""}):
            continue
        package = distribution(requirement.name)
        for top in {file.parts[0] for file in package.files} - {"..", "__pycache__"}:
            if not (site / top).exists():
                (site / top).symlink_to(package.locate_file(top))
        link_dependencies(package.requires, site)


def install(source, folder):
    venv.create(folder, symlinks=True)
    site = Path(sysconfig.get_path("purelib", "venv", {"base": folder}))
    # The build runs here, where the build backend is. Only the result goes there.
    subprocess.run([*PIP, "wheel", *OFFLINE, "--wheel-dir", folder, source], check=True)
    target = ["--python", folder / "bin/python"]
    subprocess.run(
        [*PIP, *target, "install", *OFFLINE, "--no-compile", *folder.glob("*.whl")], check=True
    )
    (own,) = site.glob("stream_engine-*.dist-info")
    link_dependencies(Distribution.at(own).requires, site)
    return site / "stream_engine"


def make_read_only(package):
    for folder in [package, *(path for path in package.rglob("*") if path.is_dir())]:
        (folder / "__pycache__").touch()  # In the way, even for root.
        folder.chmod(0o555)


def use(folder, cache, bootstrap):
    environment = {"PATH": os.defpath, "HOME": str(folder), "XDG_CACHE_HOME": str(cache)}
    command, options = folder / "bin/stream-engine", {"cwd": folder, "env": environment}

    def run(*arguments):
        done = subprocess.run([command, *arguments], capture_output=True, text=True, **options)
        assert done.returncode == 0, done.stderr
        return done.stdout

    assert "stream_engine.prediction" in run("demo", "--minutes=20", "--no-learn", "--out=-")
    assert "leaflet" in (folder / "demo-report.html").read_text().lower()
    rows = (f"{n},{60 * minute},11,48\n" for minute in range(15) for n in range(12))
    (folder / "pings.csv").write_text("id,time,lon,lat\n" + "".join(rows))
    assert "stream_engine.gathering.closed" in run("replay", "pings.csv", "--out=-")
    refused = subprocess.run(
        [command, "replay", "pings.csv", "--out=a.gpkg"], capture_output=True, text=True, **options
    )
    assert f'{folder}/bin/python -m pip install "stream-engine[geo]"' in refused.stderr
    pipeline = Pipeline(bootstrap, {"http.port": free_port()})
    run("publish", "pings.csv", *pipeline.options())
    with subprocess.Popen([command, "run", *pipeline.options()], **options) as worker:
        try:
            topic = f"{pipeline.name}.patterns"
            wait_until(lambda: worker.poll() is not None or read_topic(bootstrap, topic), topic)
        finally:
            worker.terminate()
    assert worker.returncode == 0


def test_demo_replay_and_run_work_from_a_read_only_wheel_and_from_a_git_url(tmp_path, bootstrap):
    """They start with the kernels that the clone has compiled, except those of one file."""
    cache, left_out = tmp_path / "cache", cache_folder(Path(identity.__file__)).parent
    kernels = cache / "stream-engine/kernels"
    shutil.copytree(
        left_out.parent, kernels, ignore=shutil.ignore_patterns(left_out.name, "*.tmp.*", "*.lock")
    )
    make_read_only(install(PROJECT, tmp_path / "wheel"))
    use(tmp_path / "wheel", cache, bootstrap)
    assert list((kernels / left_out.name).rglob("*.nbi"))
    install(f"git+{PROJECT.as_uri()}", tmp_path / "git")
    use(tmp_path / "git", cache, bootstrap)

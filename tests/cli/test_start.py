import subprocess
import sys


def test_help_loads_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "stream_engine", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"aiohttp", "numba", "numpy", "polars", "pydantic"}
    assert "replay" in done.stdout
    assert "...\n" not in done.stdout.partition("Commands:")[2]

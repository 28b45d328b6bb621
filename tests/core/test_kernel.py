import shutil
import subprocess
import sys

import pytest

from stream_engine.core import kernel

INNER = """
from numba.extending import intrinsic
from stream_engine.core.kernel import kernel
OFFSET = {offset}
@intrinsic
def mix(_, value):
    return value(value), lambda context, builder, signature, args: builder.{operation}(*args * 2)
@kernel
def inner(value):
    return mix(value) * {factor}
"""
OUTER = """
import numba
from filelock import FileLock
from stream_engine import inner as module
from stream_engine.core import kernel
inner = module.inner
@kernel.kernel
def outer(value):
    return inner(value) + module.OFFSET
"""


@pytest.fixture
def run(tmp_path):
    """Runs code in a package of three files, with the real decorator."""
    package = tmp_path / "stream_engine"
    (package / "core").mkdir(parents=True)
    shutil.copy(kernel.__file__, package / "core")
    (package / "__init__.py").touch()
    (package / "outer.py").write_text(OUTER)

    def run(code, factor=1, offset=0, operation="add", cache=tmp_path / "cache"):
        inner = INNER.format(factor=factor, offset=offset, operation=operation)
        (package / "inner.py").write_text(inner)
        command = [sys.executable, "-B", "-c", f"from stream_engine.outer import *\n{code}"]
        options = {"cwd": tmp_path, "env": {"XDG_CACHE_HOME": str(cache)}}
        return subprocess.check_output(command, text=True, **options).strip()

    return run


def test_the_cache_follows_kernels_constants_and_intrinsics_in_other_files(run):
    changes = ({}, {}, {"factor": 2}, {"offset": 1}, {"operation": "mul"})
    printed = [run("print(outer(3), len(outer.stats.cache_hits))", **each) for each in changes]
    assert printed == ["6 0", "6 1", "12 0", "7 0", "9 0"]


def test_a_file_that_a_kernel_does_not_import_leaves_its_cache_alone(run, tmp_path):
    code = "from stream_engine.alone import alone\nprint(alone(), len(alone.stats.cache_hits))"
    source = "from stream_engine.core.kernel import kernel\n@kernel\ndef alone():\n    return 1"
    (tmp_path / "stream_engine/alone.py").write_text(source)
    assert [run(code, factor=1), run(code, factor=2)] == ["1 0", "1 1"]


def test_it_works_without_a_cache_and_leaves_numbas_setting_alone(run):
    assert run("print(outer(3), repr(numba.config.CACHE_DIR))", cache="/dev/null/cache") == "6 ''"


def test_a_kernel_is_saved_under_the_lock(run):
    """This fails if numba changes the order of its events."""
    code = """
import os
replace, lock = os.replace, FileLock("cache/stream-engine/kernels.lock", timeout=0)
def is_locked():
    try:
        with lock:
            return False
    except (TimeoutError, RuntimeError):
        return True
os.replace = lambda *paths: print(is_locked(), end=" ") or replace(*paths)
outer(3)
print(is_locked())
"""
    assert run(code).split() == ["True"] * 4 + ["False"]

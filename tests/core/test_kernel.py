import shutil
import subprocess
import sys

import pytest

from stream_engine.core import kernel, kernel_cache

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
OWN = """
import numba, numpy
from stream_engine.core.kernel import kernel
from stream_engine.outer import outer
@kernel
def ours(value):
    return outer(value) + len(numpy.empty(1))
@numba.njit(cache=True)
def plain(value):
    return outer(outer(value)) * len(numpy.empty(2))
"""


@pytest.fixture
def run(tmp_path):
    """Runs code in a package of two more files, with the real decorator."""
    package = tmp_path / "stream_engine"
    (package / "core").mkdir(parents=True)
    for module in (kernel, kernel_cache):
        shutil.copy(module.__file__, package / "core")
    (package / "__init__.py").touch()
    (package / "outer.py").write_text(OUTER)

    def run(code, factor=1, offset=0, operation="add", cache=tmp_path / "cache", moved=False):
        inner = INNER.format(factor=factor, offset=offset, operation=operation)
        (package / "inner.py").write_text(inner)
        command = [sys.executable, "-B", "-c", f"from stream_engine.outer import *\n{code}"]
        folder = shutil.copytree(package, tmp_path / "moved/stream_engine") if moved else package
        options = {"cwd": folder.parent, "env": {"XDG_CACHE_HOME": str(cache)}}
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


def test_a_kernel_is_saved_under_its_lock_and_its_callee_only_with_it(run):
    code = """
import os
replace, lock = os.replace, FileLock(f"{outer.stats.cache_path}/outer.lock", timeout=0)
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
    assert run(code).split() == ["True", "True", "False"]


def test_a_read_only_cache_serves_a_package_in_any_folder(run):
    run("outer(3)")
    code = """
import os
def refuse(*_, **__):
    raise OSError(30, "Read-only file system")
os.open = os.replace = os.utime = refuse
print(outer(3), len(outer.stats.cache_hits), inner(5))
"""
    assert run(code, moved=True) == "6 1 10"


def test_a_damaged_cache_is_made_anew(run, tmp_path):
    code = "print(outer(3), len(outer.stats.cache_hits))"
    run(code)
    for file in (tmp_path / "cache").rglob("*.nb?"):
        file.write_bytes(b"")
    assert [run(code), run(code)] == ["6 0", "6 1"]


def test_a_users_own_code_calls_our_kernels_from_the_cache_in_a_new_process(run, tmp_path):
    """As an analyzer's may, with numba's decorator or with ours."""
    (tmp_path / "own.py").write_text(OWN)
    code = """
from own import ours, plain
print(ours(3), len(ours.stats.cache_hits), plain(3), len(plain.stats.cache_hits), outer(3))
"""
    assert [run(code), run(code)] == ["7 0 24 0 6", "7 1 24 1 6"]

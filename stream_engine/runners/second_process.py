"""Starts a Python process that works beside this one."""

import os
import subprocess
import sys
from typing import Any


def start_python(*arguments: str, **options: Any) -> subprocess.Popen[bytes]:
    """It imports from where this process does, and reads from a pipe. `options` are `Popen`'s."""
    return subprocess.Popen(
        [sys.executable, "-P", *arguments],
        stdin=subprocess.PIPE,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
        **options,
    )

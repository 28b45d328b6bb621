"""Heavy or rare packages are extras, which only the work that uses them asks for."""

import shlex
import sys
from importlib.util import find_spec
from pathlib import Path

from stream_engine.core.errors import EngineError


def require_extra(extra: str, purpose: str, *modules: str) -> None:
    if not all(map(find_spec, modules)):
        if (Path(__file__).parents[2] / "pyproject.toml").exists():
            # Without -e, pip would put a copy in the clone's place.
            advice = f'In the project\'s folder, run: pip install -e ".[{extra}]"'
        else:  # There may be no clone. pip keeps the installed copy, and adds what the extra lists.
            advice = f'Run: {shlex.quote(sys.executable)} -m pip install "stream-engine[{extra}]"'
        raise EngineError(f"{purpose} needs an extra. {advice}")

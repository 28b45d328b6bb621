"""Heavy or rare packages are extras, which only the work that uses them asks for."""

from importlib.util import find_spec

from stream_engine.model.errors import EngineError


def require_extra(extra: str, purpose: str, *modules: str) -> None:
    if not all(map(find_spec, modules)):
        raise EngineError(
            f'{purpose} needs an extra. In the project\'s folder, run: pip install ".[{extra}]"'
        )

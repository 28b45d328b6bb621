"""The `@kernel` decorator: numba, without the GIL, cached, and spared work that is never used.

This is the only file that relies on numba's private parts. They shorten the start, which
`benchmarks/start.py` measures beside plain numba, and leave a kernel's own machine code as it is.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numba.cpython.hashing  # Cached code that hashes a text needs a symbol from here.
import numpy as np
from filelock import FileLock
from llvmlite.binding import parse_assembly
from numba.core import caching, codegen, types
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher
from numba.core.runtime import rtsys
from numba.core.types.misc import unliteral

from stream_engine.core.kernel_cache import cache_folder

Function = TypeVar("Function", bound=Callable[..., Any])

signed = cast(Callable[[Any], int], np.int64)
"""For kernels, where `int()` leaves an unsigned number unsigned."""

_OPTIONS = {"nopython": True, "nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
_LONGEST_COMPILE_S = 60
"""A process that holds a kernel's lock for longer is taken to be paused."""


def kernel(function: Function) -> Function:
    """Compile on first call. Pass C-contiguous, writable arrays: each layout compiles anew."""
    if numba.config.DISABLE_JIT:
        return function
    compiled = _Kernel(function, targetoptions=dict(_OPTIONS))
    if folder := cache_folder(Path(function.__code__.co_filename)):
        compiled.keep_in(folder)
    return cast(Function, compiled)


class _Kernel(CPUDispatcher):  # type: ignore[misc]
    """A kernel as Python calls it."""

    _lock_file: Path | None = None

    def keep_in(self, folder: Path) -> None:
        self._lock_file = folder / f"{self.py_func.__name__}.lock"
        # numba reads these settings only here, and they are the user's too.
        with (
            _replaced(numba.config, "CACHE_DIR", str(folder)),
            _replaced(numba.config, "CACHE_LOCATOR_CLASSES", f"{__name__}._Locator"),
        ):
            self._cache = _Cache(self.py_func)

    def compile(self, signature: Any) -> Any:
        """Processes take turns: the second loads what the first has compiled. Two that saved at
        once could also mix up their code, as numba numbers its files."""
        with ExitStack() as held:
            if self._lock_file:
                with suppress(OSError):
                    lock = FileLock(self._lock_file)
                    held.enter_context(lock.acquire(_LONGEST_COMPILE_S, poll_interval=0.01))
            with global_compiler_lock, _replaced(self.targetctx.codegen(), "_library_class", _Code):
                return super().compile(signature)

    @property
    def _numba_type_(self) -> Any:
        return types.Dispatcher(self._callee)

    @cached_property
    def _callee(self) -> "_Callee":
        return _Callee(self.py_func, targetoptions=_OPTIONS | {"no_cpython_wrapper": True})


class _Callee(CPUDispatcher):  # type: ignore[misc]
    """A kernel as another kernel calls it. It is saved as part of its caller."""

    def get_call_template(self, args: Any, kws: Any) -> Any:
        """Or else a counter that starts at 0 compiles it twice: for that 0, and for any integer."""
        return super().get_call_template(tuple(map(unliteral, args)), kws)


class _Code(codegen.JITCodeLibrary):  # type: ignore[misc]
    """Spares the wrappers, which are longer than most kernels. Python's only unpacks the arguments,
    so it is not optimised. That for C, which numba makes for its own functions, is never called."""

    def add_ir_module(self, module: Any) -> None:
        for function in module.functions:
            if function.name.startswith("_ZN7cpython"):  # The namespace cpython.
                function.attributes.add("noinline")
                function.attributes.add("optnone")
        if module.name != "cfunc_wrapper":
            super().add_ir_module(module)


class _Cache(caching.FunctionCache):  # type: ignore[misc]
    def load_overload(self, signature: Any, context: Any) -> Any:
        """Without first importing all of numba's compiler, which takes a third of a second."""
        rtsys.initialize(context)
        try:
            return self._load_overload(signature, context)
        except Exception:  # A power cut can leave a file empty or cut short. It is compiled anew.
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        """Without the LLVM code. No caller takes it from here, and loading would read it all, only
        to learn the wrapper's name."""
        name = compiled.fndesc.llvm_cpython_wrapper_name
        compiled.library._shared_module = parse_assembly(f'define void @"{name}"() {{ ret void }}')
        with suppress(OSError):  # The folder is read-only, or the disk is full.
            super().save_overload(signature, compiled)


class _Locator(caching.UserProvidedCacheLocator):  # type: ignore[misc]
    """The folder as it is given, wherever the package is installed and even if it is read-only."""

    @classmethod
    def get_suitable_cache_subpath(cls, _: str) -> str:
        return ""

    def ensure_cache_path(self) -> None:
        pass


@contextmanager
def _replaced(owner: object, name: str, value: object) -> Iterator[None]:
    before = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, before)

"""An instruction that numba lacks, for kernels that know which memory they will read next."""

from collections.abc import Callable
from typing import Any

import numba
from llvmlite import ir
from numba.extending import intrinsic

from stream_engine.core.arrays import Array
from stream_engine.core.kernel import kernel, signed

ROWS_AHEAD = 12
"""A short loop takes about so many rows while one is fetched."""


def _type_prefetch(_: Any, _address: Any) -> Any:
    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        pointer, number = ir.PointerType(ir.IntType(8)), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [pointer, number, number, number])
        hint = builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=kind)
        to_read, to_keep, as_data = map(number, (0, 3, 1))
        builder.call(hint, [builder.inttoptr(arguments[0], pointer), to_read, to_keep, as_data])

    return numba.void(numba.int64), generate


prefetch: Callable[[int], None] = intrinsic(_type_prefetch)
"""For kernels: start loading from this address, and go on without waiting for it."""


@kernel
def layout(table: Array) -> tuple[int, int]:
    """Its address, and the bytes in a row. Ask outside loops: it counts a reference."""
    return signed(table.ctypes.data), table.strides[0]


@kernel
def prefetch_row(table: Array, row: int) -> None:
    prefetch(signed(table.ctypes.data) + row * table.strides[0])

"""It fails when numba or llvmlite changes how an instruction is asked for."""

import numba
import numpy as np

from stream_engine.core.prefetch import layout, prefetch


def test_prefetch_compiles_to_the_hint():
    uncached = numba.njit(lambda address: prefetch(address))
    table = np.zeros((2, 3), np.float32)
    assert layout(table) == (table.ctypes.data, 12)
    uncached(table.ctypes.data)
    assert "call void @llvm.prefetch" in uncached.inspect_llvm(uncached.signatures[0])

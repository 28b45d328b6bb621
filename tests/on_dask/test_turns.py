import numpy as np
import pytest

from stream_engine.runners.on_dask.turns import Turns


@pytest.mark.parametrize(
    ("seats", "shares"),
    [
        (1, [1]),
        (2, [0.375, 0.625]),
        (3, [0.517, 0.117, 0.367]),
        (4, [0.383, 0.383, 0, 0.233]),
        (20, [0.125] * 8),
    ],
)
def test_busier_seats_get_fewer_ticks_even_of_a_short_run(seats, shares):
    turns = Turns.among(seats, 60)
    copies = [turns.copy_at(1_202_000_040 + 60 * tick) for tick in range(20)]
    assert turns.copies == len(shares)
    assert np.bincount(copies, minlength=len(shares)) == pytest.approx(20 * np.array(shares), abs=2)

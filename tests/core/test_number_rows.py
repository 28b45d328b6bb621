import numpy as np
import orjson
import pytest

from stream_engine.core.number_rows import json_rows


@pytest.mark.parametrize("decimals", range(1, 7))
def test_numbers_are_written_as_orjson_writes_them_rounded(decimals):
    random = np.random.default_rng(decimals)
    edges = [0, -0.0, np.nan, np.inf, -np.inf, 1e-6, -9e-6, 1e-5, 0.05, 9.9999996, 100, -1e-9]
    spread = random.normal(size=5000) * 10.0 ** random.integers(-8, 9, 5000)
    numbers = np.concatenate([edges, spread, spread.round(2)]).reshape(-1, 2)
    expected = [orjson.dumps({"a": row, "b": "5%"}) for row in numbers.round(decimals).tolist()]
    assert json_rows(b'{"a":[%,%],"b":"5%"}', numbers, [decimals] * 2) == expected


def test_the_longest_numbers_fit_and_longer_ones_are_null():
    numbers = np.array([[-999_999_999.999_999], [-1e9], [1e300]])
    assert json_rows(b"%", numbers[:1], [6]) == [b"-999999999.999999"]
    assert json_rows(b"%", numbers[1:], [6]) == [b"null", b"null"]
    assert json_rows(b"%", numbers[:0], [6]) == []

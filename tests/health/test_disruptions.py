"""A frozen supplier is no closure, slowdown or stall, and hides none."""

import numpy as np
import pytest

from stream_engine.engine.tick_builder import TickBuilder
from tests.support.scenes import settings_with
from tests.support.traffic import detour, opened, thursday

SUPPLIERS = {
    "all": lambda town: town.street >= 0,
    "half": lambda town: np.arange(len(town.street)) // 12 % 2 == 0,
    "one street": lambda town: town.street == 2,
    "all but one street": lambda town: town.street != 2,
}


def frozen(is_supplied):
    first = []

    def report(at):
        first.append(at)
        return np.where(is_supplied[:, None], first[0], at)

    return report


@pytest.mark.parametrize("supplier", SUPPLIERS)
def test_a_freeze_and_its_end(supplier):
    analyzer, town = thursday()
    builder = TickBuilder(settings_with())

    def built(ticks):
        for tick in ticks:
            builder.add(tick.pings)
            yield from builder.close_through(tick.time_s * 10**6)

    assert not opened(analyzer, built(town.ticks(15)))
    assert not opened(analyzer, built(town.ticks(70, report=frozen(SUPPLIERS[supplier](town)))))
    assert not opened(analyzer, built(town.ticks(30)))
    assert opened(analyzer, built(town.ticks(20, report=detour)))

import logging

import pytest

from tests.support.live import KafkaStandIn


@pytest.fixture
def kafka(monkeypatch, caplog):
    caplog.set_level(logging.INFO, "stream_engine")
    return KafkaStandIn(monkeypatch)

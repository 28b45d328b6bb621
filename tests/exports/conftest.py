import pytest

from tests.support.exports import city_events


@pytest.fixture(scope="session")
def events():
    return city_events()

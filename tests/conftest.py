from tests.support.exports import postgis
from tests.support.kafka import bootstrap

__all__ = ["bootstrap", "postgis"]

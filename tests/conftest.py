from collections import Counter

from tests.support.exports import postgis
from tests.support.kafka import bootstrap

__all__ = ["bootstrap", "postgis"]


def pytest_collection_modifyitems(items):
    """The longest test goes first, so that it does not run alone at the end. Then come the largest
    files, which compile the kernels: a started worker would be too slow to."""
    sizes = Counter(item.path for item in items)
    items.sort(key=lambda item: (item.path.name != "test_install.py", -sizes[item.path], item.path))

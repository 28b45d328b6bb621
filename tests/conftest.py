from collections import Counter

from tests.support.exports import postgis
from tests.support.kafka import bootstrap

__all__ = ["bootstrap", "postgis"]

MANY_TESTS = 40


def pytest_collection_modifyitems(items):
    """An order that keeps the cores busy to the end, when each worker takes a file at a time.

    The longest test is first. Large files then compile the kernels, which started workers would be
    too slow to do. Of the rest, those with the fewest tests run whole pipelines and mostly wait.
    """
    sizes = Counter(item.path for item in items)

    def rank(item):
        size = sizes[item.path]
        return item.path.name != "test_install.py", -size if size >= MANY_TESTS else size, item.path

    items.sort(key=rank)

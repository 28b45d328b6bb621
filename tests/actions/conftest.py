from tests.web.conftest import browser, page  # noqa: F401

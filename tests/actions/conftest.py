from tests.web.conftest import browser, page, shared_page  # noqa: F401

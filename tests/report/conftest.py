import pytest
from browsing import chromium

from karhunen._report import report as page_module


@pytest.fixture(scope="module")
def tab():
    with chromium() as browser:
        page = browser.new_page(offline=True, permissions=["clipboard-read", "clipboard-write"])
        page.set_default_timeout(20_000)
        yield page


@pytest.fixture
def no_figures(monkeypatch):
    """They are slow, and have their own tests."""
    monkeypatch.setattr(page_module, "gallery", lambda *_: [])

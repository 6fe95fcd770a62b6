import shutil

import pytest

from karhunen._report import report as page_module


@pytest.fixture(scope="module")
def tab():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (program := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("There is no browser: apt-get install chromium")
    with playwright.sync_playwright() as driver:
        chromium = driver.chromium.launch(executable_path=program)
        page = chromium.new_page(offline=True, permissions=["clipboard-read", "clipboard-write"])
        page.set_default_timeout(20_000)
        yield page
        chromium.close()


@pytest.fixture
def no_figures(monkeypatch):
    """They are slow, and have their own tests."""
    monkeypatch.setattr(page_module, "gallery", lambda *_: [])

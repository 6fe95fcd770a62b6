import pytest
from browsing import chromium
from truth import DATA

import karhunen as kh
from karhunen._report import report as page_module


@pytest.fixture(scope="module")
def tab():
    with chromium() as browser:
        page = browser.new_page(offline=True, permissions=["clipboard-read", "clipboard-write"])
        page.set_default_timeout(20_000)
        yield page


@pytest.fixture(scope="module")
def lab():
    return kh.analyze(kh.read_table(DATA / "lab_sheet.csv"))


@pytest.fixture(scope="module")
def lab_file(lab, tmp_path_factory):
    return kh.report(lab, tmp_path_factory.mktemp("report") / "lab.html")


@pytest.fixture
def no_figures(monkeypatch):
    """They are slow, and have their own tests."""
    monkeypatch.setattr(page_module, "gallery", lambda *_: [])

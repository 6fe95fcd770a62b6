"""What a reader does with a page."""

import shutil
from contextlib import contextmanager

import pytest


@contextmanager
def chromium():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (program := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("There is no browser: apt-get install chromium")
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=program)
        yield browser
        browser.close()


@contextmanager
def opened(page, path, width=1280):
    """Open a report, and fail if it complains or asks for anything."""
    page.set_viewport_size({"width": width, "height": 720})
    page.emulate_media(media="screen")
    troubles, requests = [], []
    listeners = {
        "console": lambda message: troubles.append(message.text),
        "pageerror": lambda error: troubles.append(error),
        "dialog": lambda dialog: (troubles.append(dialog.message), dialog.dismiss()),
        "request": lambda request: requests.append(request.url),
    }
    for event, listener in listeners.items():
        page.on(event, listener)
    page.goto(path.as_uri())
    yield page
    for event, listener in listeners.items():
        page.remove_listener(event, listener)
    assert troubles == []
    assert [url for url in requests if not url.startswith("data:")] == [path.as_uri()]


def downloaded(page, button):
    with page.expect_download() as download:
        button.click()
    return download.value.path()


def copied(page, holder, words):
    holder.get_by_role("button", name=words).click()
    holder.get_by_text("Copied").wait_for()
    return page.evaluate("navigator.clipboard.readText()")

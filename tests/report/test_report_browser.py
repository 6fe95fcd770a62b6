"""The report as a reader sees it, in headless Chromium."""

import shutil
from contextlib import contextmanager

import numpy as np
import pandas as pd
import pytest

import karhunen as kh
from karhunen._drawing.style import PALETTE
from karhunen._report import figures

playwright = pytest.importorskip("playwright.sync_api")
CHROMIUM = shutil.which("chromium") or shutil.which("google-chrome")
pytestmark = [
    pytest.mark.skipif(not CHROMIUM, reason="there is no browser: apt-get install chromium"),
    pytest.mark.filterwarnings("ignore:.*font"),
]

LABEL = "</script><!--<script>alert(1)</script><img src=x> \"a\" 'b' &amp; 시료"
COLUMN, GROUP, LEVEL = "<i>알코올</i>", "<u>kind</u>", "{{ 7 * 7 }}<s>"
TITLE = "</title><script>alert(2)</script>"
MARKS = """(canvas, colour) => {
  const { width, height, clientWidth } = canvas, xs = [], ys = [], ratio = clientWidth / width;
  const pixels = canvas.getContext("2d").getImageData(0, 0, width, height).data;
  const onWhite = (part) => 0.85 * part + 0.15 * 255;
  const rgb = [1, 3, 5].map((at) => onWhite(parseInt(colour.slice(at, at + 2), 16)));
  const matches = (j) => rgb.every((part, c) => Math.abs(pixels[4 * j + c] - part) < 12);
  for (let j = 0; j < width * height; j++)
    if (matches(j)) {
      xs.push((j % width) * ratio);
      ys.push(Math.floor(j / width) * ratio);
    }
  return [xs, ys];
}"""


@pytest.fixture(scope="module")
def tab():
    with playwright.sync_playwright() as driver:
        chromium = driver.chromium.launch(executable_path=CHROMIUM)
        page = chromium.new_page(offline=True)
        page.set_default_timeout(20_000)
        yield page
        chromium.close()


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(40, 2)) @ rng.normal(size=(2, 5)) + 0.3 * rng.normal(size=(40, 5))
    table = pd.DataFrame(values, [LABEL, *(f"row {j}" for j in range(1, 40))], [COLUMN, *"bcde"])
    table[GROUP] = pd.Categorical([LEVEL, *["y", "z"] * 19, None], [LEVEL, "y", "z"])
    return table.assign(age=[*range(38), np.nan, 50])


@pytest.fixture(scope="module")
def result(table):
    model = kh.PCA(3, scale=True)
    return kh.analyze(table, model, supplementary=[GROUP, "age"], supplementary_rows=["row 5"])


@pytest.fixture(scope="module")
def path(result, tmp_path_factory):
    return kh.report(result, tmp_path_factory.mktemp("report") / "report.html", title=TITLE)


@contextmanager
def opened(page, path):
    """Open a report, and fail if it complains or asks for anything."""
    page.set_viewport_size({"width": 900, "height": 720})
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


@pytest.fixture
def page(tab, path):
    with opened(tab, path) as page:
        yield page


def picture(page):
    return hash(page.locator("#map-canvas").evaluate("canvas => canvas.toDataURL()"))


def marks(page, level):
    """Return the places of the pixels in the colour of a group."""
    return np.array(page.locator("#map-canvas").evaluate(MARKS, PALETTE[level]))


def test_users_text_stays_text(page):
    assert page.title() == page.inner_text("h1") == TITLE
    assert page.locator("script").count() == 4
    assert page.locator("i, u, s, img:not([src^='data:'])").count() == 0
    assert COLUMN in page.inner_text("#findings")
    assert LABEL in page.text_content("#table-row_coordinates")
    assert LEVEL in page.inner_text("#map-legend")
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    x, y = marks(page, 0).mean(axis=1)  # That row is alone in its group.
    page.hover("#map-canvas", position={"x": x, "y": y})
    assert page.locator("#map-tip div").all_inner_texts()[:2] == [LABEL, f"{GROUP}: {LEVEL}"]
    assert page.locator("#map-tip div *").count() == 0


def test_the_policy_blocks_what_is_not_the_pages_own(tab, path, tmp_path):
    (tmp_path / "beside.js").write_text("document.title = 'ran'")
    added = "<script src='beside.js'></script><script>document.title = 'ran'</script></body>"
    edited = tmp_path / "edited.html"
    edited.write_text(path.read_text("utf-8").replace("</body>", added), "utf-8")
    tab.goto(edited.as_uri())
    assert tab.title() == TITLE
    assert tab.get_attribute("meta[http-equiv]", "content").startswith("default-src 'none';")


def test_every_control_changes_the_picture(page):
    seen = [picture(page)]

    def drag():
        page.hover("#map-canvas", position={"x": 250, "y": 150})
        page.mouse.down()
        page.hover("#map-canvas", position={"x": 550, "y": 350})
        page.mouse.up()

    for act in (
        lambda: page.click("#map-legend button:text-is('y')"),
        lambda: page.select_option("#map-colour", "age"),
        lambda: page.select_option("#map-colour", "None"),
        lambda: page.select_option("#map-y", index=2),
        lambda: page.select_option("#map-x", index=1),
        lambda: page.uncheck("#map-labels"),
        lambda: page.fill("#map-find", "ROW 3"),
        drag,
    ):
        act()
        assert picture(page) not in seen
        seen.append(picture(page))
    assert page.inner_text("#map-found") == "6 found on the map, and 5 hidden or out of view."
    page.click("#map-reset")
    assert picture(page) == seen[-2]


def test_the_map_has_equal_aspect_and_shares(page, result):
    page.uncheck("#map-labels")
    rows = result.rows.coordinates[result.tables["groups"][GROUP] == "z"]
    pixels = np.ptp(marks(page, 2), axis=1) - 7  # Less the width of a mark.
    across, up = pixels / np.ptp(rows[["PC1", "PC2"]].to_numpy(), axis=0)
    assert across == pytest.approx(up, rel=0.02)
    shares = [f"{name} ({share:.1%})" for name, share in result.eigenvalues["proportion"].items()]
    assert page.locator("#map-x option").all_inner_texts() == shares[:3]


def test_it_fits_a_phone_and_paper(page):
    page.set_viewport_size({"width": 375, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 375
    page.emulate_media(media="print")
    assert page.is_visible("#map-canvas")
    assert page.is_visible("#table-eigenvalues table")
    assert page.is_hidden("#map-x")
    assert page.is_hidden("#table-row_cos2")


def test_one_component_is_drawn_against_row_order(tab, table, tmp_path, monkeypatch):
    monkeypatch.setattr(figures, "gallery", lambda result: [])
    result = kh.analyze(table[["b", "c"]], kh.PCA(1))
    with opened(tab, kh.report(result, tmp_path / "one.html")) as page:
        assert page.input_value("#map-y") == "Row number"
        assert np.ptp(marks(page, 0), axis=1).min() > 300


def downloaded(page, button):
    with page.expect_download() as download:
        button.click()
    return download.value.path()


def test_a_table_comes_out_whole_sorted_and_unrounded(tab, tmp_path):
    names = ["=1+1", 'a, "b"', *(f"x{j}" for j in range(2, 60))]
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(70, 60)), columns=names)
    result = kh.analyze(rows, kh.PCA(2))
    expected = result.columns.coordinates.rename({"=1+1": "'=1+1"})
    with opened(tab, kh.report(result, tmp_path / "wide.html")) as page:
        section = page.locator("#table-column_coordinates")
        assert section.locator("thead th").all_inner_texts() == ["Name", "PC1", "PC2"]
        assert section.locator("tbody tr").count() == 20
        section.get_by_role("button", name="Show all").click()
        assert section.locator("tbody tr").count() == 60
        section.get_by_role("button", name="PC2").click()
        file = downloaded(page, section.get_by_role("button", name="Download"))
        found = pd.read_csv(file, index_col=0, float_precision="round_trip").rename_axis(None)
        assert found.equals(expected.sort_values("PC2", ascending=False))
        section.get_by_role("searchbox").fill("X5")
        assert section.locator("tbody tr").count() == 11


def test_figures_and_the_map_are_saved(page):
    figure = page.locator("#figures figure").first
    assert b"<svg" in downloaded(page, figure.get_by_text("Save as SVG")).read_bytes()
    for holder in (figure, page.locator("#map-figure")):
        assert downloaded(page, holder.get_by_text("Save as PNG")).read_bytes()[1:4] == b"PNG"


def test_the_map_by_keyboard(page):
    canvas, whole, read = page.locator("#map-canvas"), picture(page), []
    canvas.press("+")
    assert picture(page) != whole
    canvas.press("Escape")
    assert picture(page) == whole
    for _ in range(3):
        canvas.press("ArrowRight")
        read.append(float(page.locator("#map-tip div", has_text="PC1").inner_text().split()[-1]))
    assert read[0] < read[1] < read[2]


def test_the_map_by_touch(page):
    page.locator("#map-canvas").scroll_into_view_if_needed()
    box, device = page.locator("#map-canvas").bounding_box(), page.context.new_cdp_session(page)
    x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    for kind, reach in (("touchStart", 30), ("touchMove", 60), ("touchMove", 90), ("touchEnd", 0)):
        points = [{"x": x + side * reach, "y": y, "id": side + 1} for side in (-1, 1) if reach]
        device.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
    playwright.expect(page.locator("#map-reset")).to_be_enabled()


def test_find_tells_of_matches_that_are_hidden(page):
    page.fill("#map-find", "row 39")
    assert page.inner_text("#map-found") == "1 found on the map."
    page.locator("#map-legend").get_by_text("(missing)").click()
    assert page.inner_text("#map-found") == "0 found on the map, and 1 hidden or out of view."

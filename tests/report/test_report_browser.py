"""The report as a reader sees it, in headless Chromium."""

import json
import shlex
from collections import Counter
from io import StringIO
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from browsing import copied, downloaded, opened

import karhunen as kh
from karhunen._drawing.canvas import PALETTE
from karhunen._report import report as page_module

playwright = pytest.importorskip("playwright.sync_api")
pytestmark = [pytest.mark.long, pytest.mark.filterwarnings("ignore:.*font")]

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
TICK_ENDS = """(file) => {
  const svg = new DOMParser().parseFromString(file, "image/svg+xml").documentElement;
  document.body.append(svg);
  const ticks = [...svg.querySelectorAll("text[text-anchor=middle][font-size='12']")];
  return ticks.map((tick) => tick.getBBox()).flatMap(({ x, width }) => [x, x + width]);
}"""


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
    return kh.report(
        result, tmp_path_factory.mktemp("report") / "report.html", title=TITLE, with_data=True
    )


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
    page.click("#map-canvas", position={"x": x, "y": y})
    assert page.inner_text("#map-reasons h3") == f"Row {LABEL}"
    assert COLUMN in page.inner_text("#map-reasons")
    assert page.locator("i, u, s, img:not([src^='data:'])").count() == 0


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
        lambda: page.select_option("#map-palette", "tol"),
        lambda: page.select_option("#map-colour", "age"),
        lambda: page.select_option("#map-shape", GROUP),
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
    assert page.locator("#map-x option").all_inner_texts() == shares  # Three were kept.


def test_it_fits_a_phone_and_paper(page):
    page.set_viewport_size({"width": 375, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 375
    page.emulate_media(media="print")
    assert page.is_visible("#map-canvas")
    assert page.is_visible("#table-eigenvalues table")
    assert page.is_hidden("#map-x")
    assert page.is_hidden("#table-row_cos2")


@pytest.mark.usefixtures("no_figures")
def test_one_component_is_drawn_against_row_order(tab, table, tmp_path):
    result = kh.analyze(table[list("bcde")], kh.SparsePCA(1))
    with opened(tab, kh.report(result, tmp_path / "one.html")) as page:
        assert page.input_value("#map-y") == "Row number"
        assert np.ptp(marks(page, 0), axis=1).min() > 300


@pytest.mark.usefixtures("no_figures")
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
        text = StringIO(copied(page, section, "Copy"))
        pasted = pd.read_csv(text, sep="\t", index_col=0, float_precision="round_trip")
        assert np.array_equal(pasted, expected.loc[pasted.index, list(pasted)])
        assert pasted.shape == (11, 2)


def test_figures_and_the_map_are_saved(page):
    figure = page.locator("#figures figure").first
    assert b"<svg" in downloaded(page, figure.get_by_text("Save as SVG")).read_bytes()
    page.click("#map-legend button:text-is('z')")
    drawing = ElementTree.parse(downloaded(page, page.locator("#map-svg")))
    words = {each.text for each in drawing.findall(".//{*}text")}
    assert {GROUP, LEVEL, "y", page.input_value("#map-x")} <= words
    assert "z" not in words
    fills = Counter(each.get("fill") for each in drawing.findall(".//{*}polygon"))
    assert (fills[PALETTE[1]], fills[PALETTE[2]]) == (18 + 1, 0)  # The rows, and their key.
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
    canvas.press("Enter")
    assert page.inner_text("#map-reasons h3").startswith("Row ")
    canvas.press("ArrowLeft")
    canvas.press("Shift+Enter")
    assert page.inner_text("#map-reasons h3").startswith("2 rows: ")


def test_the_map_by_touch(page):
    page.locator("#map-canvas").scroll_into_view_if_needed()
    box, device = page.locator("#map-canvas").bounding_box(), page.context.new_cdp_session(page)
    x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    for kind, reach in (("touchStart", 30), ("touchMove", 60), ("touchMove", 90), ("touchEnd", 0)):
        points = [{"x": x + side * reach, "y": y, "id": side + 1} for side in (-1, 1) if reach]
        device.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
    playwright.expect(page.locator("#map-reset")).to_be_enabled()


def test_a_tap_reads_a_point(page, result):
    page.fill("#map-find", "row 39")
    page.locator("#map-canvas").press("ArrowRight")
    page.locator("#map-canvas").press("+")  # The point is now in the middle of the frame.
    page.fill("#map-find", "")
    page.locator("#map-canvas").scroll_into_view_if_needed()
    box, device = page.locator("#map-canvas").bounding_box(), page.context.new_cdp_session(page)
    middle = {"x": box["x"] + (box["width"] + 52) / 2, "y": box["y"] + (box["height"] - 38) / 2}
    assert page.locator("#map-tip").is_hidden()
    for kind, points in (("touchStart", [middle]), ("touchEnd", [])):
        device.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
    playwright.expect(page.locator("#map-tip")).to_contain_text("row 39")
    playwright.expect(page.locator("#map-reasons h3")).to_have_text("Row row 39")


def test_long_ticks_stay_apart_at_phone_width(page):
    page.set_viewport_size({"width": 375, "height": 700})
    page.locator("#map-canvas").press("ArrowRight")
    widths = []
    for zooms in (22, 1, 1, 1):  # Round steps lie from 1 to 2.5 times the least distance apart.
        for _ in range(zooms):
            page.locator("#map-canvas").press("+")
        file = downloaded(page, page.locator("#map-svg")).read_text("utf-8")
        ends = page.evaluate(TICK_ENDS, file)
        assert ends == sorted(ends)
        widths += list(np.diff(ends)[::2]) if len(ends) > 2 else []
    assert max(widths) > 60


def test_find_tells_of_matches_that_are_hidden(page):
    page.fill("#map-find", "row 39")
    assert page.inner_text("#map-found") == "1 found on the map."
    page.locator("#map-legend").get_by_text("(missing)").click()
    assert page.inner_text("#map-found") == "0 found on the map, and 1 hidden or out of view."


def told(page):
    """Return the tables on the selected rows, by heading."""
    found = {}
    for part in page.locator("#map-reasons > div:has(table)").all():
        text = part.locator("table").inner_text().replace("−", "-")
        found[part.locator("h4").inner_text()] = pd.read_csv(StringIO(text), sep="\t", index_col=0)
    return found


def choose(page, label):
    page.fill("#map-find", label)
    page.click("#map-take")


@pytest.mark.parametrize("p", [8, 900], ids=["every cell", "leading cells"])
@pytest.mark.usefixtures("no_figures")
def test_a_row_is_explained_as_the_svd_would(tab, tmp_path, monkeypatch, p):
    monkeypatch.setattr(page_module, "_REASONS", 250_000)
    rng = np.random.default_rng(p)
    values = rng.normal(size=(40, 3)) * [5, 3, 2] @ rng.normal(size=(3, p))
    values = (1e6 + (values + rng.normal(size=(40, p))) * rng.uniform(1, 50, p)).round(2)
    table = pd.DataFrame(values, [f"r{j:02}" for j in range(40)]).add_prefix("x")
    standard = (table - table.mean()) / table.std()
    axes = np.linalg.svd(standard, full_matrices=False)[2][:3]
    axes *= np.sign(axes[range(3), np.abs(axes).argmax(axis=1)])[:, None]
    misses = standard.loc["r07"] - standard.loc["r07"] @ axes[:2].T @ axes[:2]
    result = kh.analyze(table, kh.PCA(2, scale=True))
    with opened(
        tab, kh.report(result, tmp_path / "r.html", components=(1, 3), with_data=True)
    ) as page:
        choose(page, "r07")
        first, third, residual = told(page).values()
        for found, axis in ((first, axes[0]), (third, axes[2])):
            parts, listed = (
                standard.loc["r07"] * axis,
                found.drop(index="All else", errors="ignore"),
            )
            assert list(listed.index) == list(parts.abs().nlargest(len(listed)).index)
            assert np.allclose(listed["Adds"], parts[listed.index], atol=parts.abs().max() / 100)
            assert found["Adds"].sum() == pytest.approx(parts.sum(), abs=parts.abs().max() / 20)
            assert list(listed["Observed"]) == list(table.loc["r07", listed.index])
        names = residual.index
        assert list(names) == list(misses.abs().nlargest(len(names)).index)
        off = (residual["Observed"] - residual["Expected"]) / table.std()[names]
        assert np.allclose(off, misses[names], atol=0.011)
        choose(page, "r1")
        means = told(page)["Means of the columns" + ", roughly" * (p == 900)]
        is_chosen = table.index.str.startswith("r1")
        gaps = standard[is_chosen].mean() - standard[~is_chosen].mean()
        assert np.allclose(means["Gap"], gaps[means.index], atol=0.01 if p == 8 else 0.07)
        assert means["Gap"].abs().max() == pytest.approx(gaps.abs().max(), abs=0.07)


@pytest.mark.usefixtures("no_figures")
def test_the_copied_command_sets_the_rows_aside(tab, run, table):
    odd = ["-x, y", "it's $HOME " + "long " * 30 + "x"]
    table.iloc[:, :5].set_axis([*odd, *table.index[2:]]).rename_axis("id").to_csv("my data.csv")
    run("pca", "my data.csv", "--supplementary-rows", "row 9", "--report", "r.html", "--json")
    with opened(tab, Path("r.html").resolve()) as page:
        choose(page, "x")
        command = shlex.split(copied(page, page.locator("#map-reasons"), "Copy the command"))
    assert json.loads(run(*command[1:], "--out", "t").out)["n_rows"] == 37
    aside = pd.read_csv("t/supplementary_row_coordinates.csv", index_col=0).index
    assert [x.removeprefix("'") for x in aside] == [*odd, "row 9"]


def test_a_box_selects_the_rows_in_it(page, result):
    page.check("#map-select")
    page.hover("#map-canvas", position={"x": 63, "y": 9})
    page.mouse.down()
    size = page.locator("#map-canvas").bounding_box()
    page.hover("#map-canvas", position={"x": size["width"] - 11, "y": size["height"] - 47})
    page.mouse.up()
    assert page.inner_text("#map-reasons h3").startswith("40 rows: ")
    argument = page.inner_text("#map-command").removeprefix("supplementary_rows=")
    assert json.loads(argument) == ["row 5", *result.rows.coordinates.index]
    assert page.inner_text("#command") == (
        "kh.analyze(table, kh.PCA(n_components=3, scale=True), "
        f"supplementary={[GROUP, 'age']}, supplementary_rows=['row 5'])"
    )


@pytest.mark.usefixtures("no_figures")
def test_a_correspondence_map_has_its_columns_and_expects_counts(tab, tmp_path):
    counts = pd.DataFrame(
        np.random.default_rng(1).integers(1, 60, (7, 5)), list("ABCDEFG"), list("vwxyz")
    )
    result = kh.analyze(counts, kh.CA(2))
    rows, columns = result.rows.coordinates, result.tables["column_standard_coordinates"]
    independent = counts.loc["C"].sum() * counts.sum() / counts.sum().sum()
    with opened(tab, kh.report(result, tmp_path / "ca.html", with_data=True)) as page:
        assert page.input_value("#map-x").startswith("Dim 1 (")
        drawing = ElementTree.parse(downloaded(page, page.locator("#map-svg")))
        assert {*"vwxyzABCDEFG", "row", "column"} <= {x.text for x in drawing.findall(".//{*}text")}
        page.click("#table-row_coordinates summary")
        page.click("#table-row_coordinates tbody th:text-is('C')")
        residual = told(page)["Its residual"]
    assert list(residual["Observed"]) == list(counts.loc["C", residual.index])
    reconstituted = independent * (1 + columns @ rows.loc["C"])
    assert np.allclose(residual["Expected"], reconstituted[residual.index], atol=0.06)


@pytest.mark.parametrize("model", [kh.PCA(2), kh.PCA(2, preprocess=["snv"]), kh.FAMD(2)], ids=str)
@pytest.mark.usefixtures("no_figures")
def test_an_estimate_is_never_given_as_observed_and_weights_count(tab, table, tmp_path, model):
    rows, weights = table.iloc[1:, 1:5].copy(), np.resize([1, 5, 2], 39)
    rows.loc["row 7", "c"] = np.nan
    result = kh.analyze(rows, model, weights=weights)
    with opened(tab, kh.report(result, tmp_path / "r.html", with_data=True)) as page:
        choose(page, "row 7")
        first, *_ = told(page).values()
        assert first.loc["c", "Observed"].startswith("blank (≈ ")
        assert first["Adds"].sum() == pytest.approx(
            result.rows.coordinates.loc["row 7", "PC1"], abs=0.05
        )
        page.check("#map-select")
        choose(page, "row 2")
        means = told(page)["Means of the columns"]
    is_chosen = rows.index.str.match("row [27]")
    if not getattr(model, "preprocess", None):
        expected = np.average(rows["b"][is_chosen], weights=weights[is_chosen])
        assert means.loc["b", "Selected"] == pytest.approx(expected, abs=0.01)

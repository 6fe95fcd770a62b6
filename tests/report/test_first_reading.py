"""What a reader meets first, and takes away: on a desk, on a phone and on paper."""

import re
from io import StringIO
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from browsing import copied, downloaded, opened
from truth import DATA, correlated

import karhunen as kh
from karhunen._report import excerpts
from karhunen._report import map as map_module

pytestmark = pytest.mark.usefixtures("no_figures")
MARKUP = "async () => (await (await navigator.clipboard.read())[0].getType('text/html')).text()"
SIZES = "all => all.map((x) => x.getBoundingClientRect()).map((x) => Math.min(x.width, x.height))"
QUESTION = "How satisfied are you with the service that you had on your last visit (1=low)"


def drawn(page):
    """Return the map's words, and the centres of its round points."""
    drawing = ElementTree.parse(downloaded(page, page.locator("#map-svg")))
    points = [(x.get("cx"), x.get("cy")) for x in drawing.findall(".//{*}circle[@opacity]")]
    return {x.text: x.attrib for x in drawing.findall(".//{*}text")}, np.array(points, float)


def drag(page, start, end):
    page.hover("#map-canvas", position={"x": start[0], "y": start[1]})
    page.mouse.down()
    page.hover("#map-canvas", position={"x": end[0], "y": end[1]})
    page.mouse.up()


def test_the_summary_stands_beside_the_map_and_the_navigation_lasts(tab, lab_file):
    with opened(tab, lab_file) as page:
        main, canvas = page.locator("#findings li"), page.locator("#map-canvas").bounding_box()
        assert main.count() == 4
        assert "cultivar" in main.last.inner_text()
        box = main.last.bounding_box()
        assert box["x"] + box["width"] < canvas["x"]
        assert max(box["y"] + box["height"], canvas["y"] + canvas["height"]) < 720
        assert '"magnesium" reads 1260' in page.inner_text("#attention")
        page.click("nav a:text-is('Scores')")
        assert page.is_visible("#table-row_coordinates table")
        assert page.locator("nav").bounding_box()["y"] == 0
        assert page.inner_text("#table-column_coordinates summary") == "Loadings"


def test_a_phone_can_read_and_tap(tab, lab_file):
    with opened(tab, lab_file, 390) as page:
        assert page.evaluate("document.documentElement.scrollWidth") == 390
        tapped = page.locator("#map-legend button, nav a, #map-in, summary").filter(visible=True)
        assert min(tapped.evaluate_all(SIZES)) >= 44
        images = page.locator("img").filter(visible=True)
        shrinkage = images.evaluate_all("all => all.map((x) => x.width / x.getAttribute('width'))")
        assert 7.5 * 96 / 72 * min(shrinkage) >= 9  # The smallest type, in pixels.
        wide = page.locator("#table-group_tests .scroll")
        name = wide.locator("tbody th")
        before = name.bounding_box()["x"]
        assert wide.evaluate("box => (box.scrollLeft = 500, box.scrollLeft)") > 100
        assert name.bounding_box()["x"] == before


def test_copy_gives_the_whole_of_wide_loadings_as_a_table(tab, tmp_path):
    result = kh.analyze(pd.DataFrame(correlated(0, 40, 5000)).add_prefix("g"), kh.PCA(12))
    with opened(tab, kh.report(result, tmp_path / "wide.html")) as page:
        section = page.locator("#table-column_coordinates")
        text = StringIO(copied(page, section, "Copy"))
        assert section.get_by_role("status").inner_text() == "Copied 5,000 rows."
        pasted = pd.read_csv(text, sep="\t", index_col=0, float_precision="round_trip")
        assert np.array_equal(pasted, result.columns.coordinates)
        assert page.evaluate(MARKUP).count("<tr>") == 1 + 5000
        section.get_by_role("searchbox").fill("g499")
        page.emulate_media(media="print")
        assert "Showing 11 of 5,000 rows: those that match “g499”." in section.inner_text()


def test_a_part_of_a_table_is_never_taken_for_the_whole(tab, tmp_path, monkeypatch):
    monkeypatch.setattr(excerpts, "_LEAST_CELL", 10**4)
    result = kh.analyze(pd.DataFrame(correlated(0, 20, 600)).add_prefix("=g"), kh.PCA(2))
    with opened(tab, kh.report(result, tmp_path / "wide.html")) as page:
        section = page.locator("#table-column_coordinates")
        copied(page, section, "Copy these 20 rows")
        assert section.get_by_role("status").inner_text() == "Copied 20 of 600 rows."
        assert page.evaluate(MARKUP).count(">'=g") == 20  # A spreadsheet takes this form too.


def test_only_a_command_that_writes_the_tables_is_said_to(run):
    new = pd.read_csv(DATA / "plant_new.csv")
    run("monitor", DATA / "plant_good.csv", "--save", "m.npz", "--report", "fit.html")
    out = run("apply", "m.npz", DATA / "plant_new.csv", "--report", "new.html").out
    assert re.match(rf"\d+ of {len(new)} rows raised an alarm", out)
    fit, new = (Path(name).read_text("utf-8") for name in ("fit.html", "new.html"))
    assert "<code>--out</code>" in fit
    assert "Showing" in new.partition("<script")[0]
    assert "--out" not in new


@pytest.mark.parametrize(
    "names", [None, "row {}", "a name that is longer than a sentence has room for, number {}."]
)
def test_a_row_that_is_named_is_on_the_map_and_comes_into_view(tab, tmp_path, monkeypatch, names):
    monkeypatch.setattr(map_module, "_POINTS", 400)
    table = pd.DataFrame(correlated(0, 3000, 4)).add_prefix("x")
    table["y"] = table["x0"] + np.random.default_rng(0).normal(0, 0.1, 3000)
    row = table.abs().sum(axis=1).idxmin()  # It lies amid the crowd, with a slip in its response.
    table.loc[row, "y"] += 2
    label = str(row) if names is None else names.format(row)
    table = table if names is None else table.rename(names.format)
    result = kh.analyze(table, kh.PLS(2), y="y")
    with opened(tab, kh.report(result, tmp_path / "r.html")) as page:
        assert "The map shows 400 of 3,000 rows" in page.inner_text("#map figcaption")
        drag(page, (70, 20), (110, 50))  # An empty corner.
        assert len(drawn(page)[1])
        if len(label) < 60:
            page.locator("#attention a", has_text=label).first.click()
        else:
            page.fill("#map-find", label)
        assert any(word.endswith(label[-4:]) for word in drawn(page)[0])
        page.click("#table-row_coordinates summary")
        for cell in page.locator("#table-row_coordinates tbody th").all()[-2:]:
            cell.click()
            assert page.inner_text("#map-reasons h3") == f"Row {cell.inner_text()}"
            assert 0 < page.locator("#map-canvas").bounding_box()["y"] < 300


def test_zooming_keeps_points_in_view_and_a_mouse_moves_the_map(tab, tmp_path):
    rows = np.random.default_rng(0).normal(size=(80, 3)) + np.repeat([[-30], [30]], 40, axis=0)
    with opened(tab, kh.report(kh.analyze(rows, kh.PCA(2)), tmp_path / "r.html")) as page:
        for _ in range(3):  # The middle of the map is empty.
            page.click("#map-in")
        before = drawn(page)[1]
        drag(page, (300, 200), (290, 185))
        moves = (drawn(page)[1][:, None] - before).reshape(-1, 2)
        assert np.isclose(moves, [-10, -15], atol=0.05).all(axis=1).sum() > 3
        for _ in range(4):
            if page.is_visible("#map-reset"):
                page.click("#map-out")
        assert page.is_hidden("#map-reset")


def test_a_category_keeps_its_answer(tab, tmp_path):
    levels = np.array(["Dissatisfied", "Not satisfied", "Satisfied"])
    answers = pd.DataFrame(levels[np.random.default_rng(0).integers(0, 3, (50, 2))])
    result = kh.analyze(answers.set_axis([QUESTION, "b"], axis=1), kh.MCA(2))
    with opened(tab, kh.report(result, tmp_path / "r.html")) as page:
        listed = page.locator("#table-column_coordinates tbody th").all_inner_texts()
        for texts in (drawn(page)[0], listed):
            ends = {text.rpartition("=")[2] for text in texts if text.startswith("How")}
            assert ends == set(levels)


def test_a_notebook_shows_findings_and_a_figure_and_folds_the_tables(tab, lab):
    tab.set_content(lab._repr_html_())
    assert tab.locator("li").filter(visible=True).first.inner_text() == lab.findings[0]
    assert tab.locator("img[alt=Biplot]").evaluate("image => image.naturalWidth") > 400
    assert not tab.locator("table").filter(visible=True).count()
    tab.click("summary:has-text('Tables')")
    tab.click("summary:has-text('Loadings')")
    assert "flavanoids" in tab.locator("table").filter(visible=True).inner_text()


def test_a_notebook_holds_no_cells():
    result = kh.analyze(kh.read_table(DATA / "lab_sheet.csv"), supplementary="proline")
    assert "supplementary_values" in result.tables
    assert "supplementary_values" not in result._repr_html_()

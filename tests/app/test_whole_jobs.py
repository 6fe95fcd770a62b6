"""Whole jobs in a browser, from an empty start to the downloaded files."""

import json
import shlex
import zipfile
from contextlib import contextmanager

import numpy as np
import pandas as pd
import pytest
from browsing import chromium
from serving import served
from sheets import measurements
from truth import DATA, dataset

import karhunen as kh

pytestmark = pytest.mark.long


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@contextmanager
def workbench(browser, folder):
    """Open it on a small laptop, and fail if the page complains or turns to another host."""
    troubles = []
    with served(folder, "--no-browser") as server:
        permissions = ["clipboard-read", "clipboard-write"]
        window = browser.new_context(
            viewport={"width": 1280, "height": 620}, permissions=permissions
        )
        window.set_default_timeout(60_000)
        window.on("console", lambda message: troubles.append(message.text))
        window.on("weberror", lambda error: troubles.append(error.error))
        window.on("dialog", lambda dialog: (troubles.append(dialog.message), dialog.dismiss()))
        own = (server.address, "data:")
        window.on("request", lambda x: x.url.startswith(own) or troubles.append(x.url))
        page = window.new_page()
        page.goto(server.address)
        yield page, server
        window.close()
    assert troubles == []


@pytest.fixture(scope="module")
def shared(browser, tmp_path_factory):
    with workbench(browser, tmp_path_factory.mktemp("app")) as opened:
        yield opened


def choose(page, button, path):
    with page.expect_file_chooser() as chooser:
        page.get_by_role("button", name=button).first.click()
    chooser.value.set_files(path)


def drop(page, name, text):
    script = """([name, text]) => {
        const dataTransfer = new DataTransfer();
        dataTransfer.items.add(new File([text], name));
        document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
    }"""
    page.evaluate(script, [name, text])
    page.locator("#pane-table[aria-busy=false] h2").get_by_text(name[-8:]).wait_for()


def started(page, start):
    """Start a run, and return its pane."""
    number = page.locator("nav a[href^='#run']").count() + 1
    start()
    (pane := page.locator(f"#pane-run-{number}")).wait_for()
    return pane


def report_of(page, start):
    report = started(page, start).frame_locator("iframe")
    report.locator("html.embedded").wait_for()
    return report


def download(page, title, folder):
    page.get_by_role("button", name="Download", exact=True).click()
    with page.expect_download() as file:
        page.get_by_role("dialog").get_by_text(title, exact=True).click()
    file.value.save_as(path := folder / file.value.suggested_filename)
    return path


def test_from_a_lab_sheet_to_files_and_new_rows(browser, run, tmp_path):
    (tmp_path / "lab.csv").write_bytes((DATA / "lab_sheet.csv").read_bytes())
    with workbench(browser, tmp_path / "temporary") as (page, server):
        choose(page, "Choose a file", tmp_path / "lab.csv")
        cultivar = page.locator("#sheet th", has_text="cultivar")
        assert "text that repeats" in cultivar.inner_text()
        assert cultivar.locator("rect").count() == 3
        page.get_by_label("Role of proline").select_option(label="Supplementary")
        page.get_by_text("178 rows and 12 columns").wait_for()

        first = report_of(page, page.locator("#run").click)
        first.get_by_role("link", name='"S020"').first.click()
        assert "1260" in first.locator("#map-reasons").inner_text()
        second = report_of(page, first.get_by_role("button", name="Set this row aside").click)
        assert "177 rows" in second.locator("#findings").inner_text()
        assert "1 supplementary row is out of view" in second.locator("#map-found").inner_text()
        page.locator("#field-components").fill("2")
        page.locator("#field-preprocess").select_option("log")
        third = report_of(page, lambda: page.keyboard.press("Control+Enter"))
        assert "2 components hold" in third.locator("#findings").inner_text()

        page.get_by_role("button", name="Command and Python").click()
        page.get_by_role("button", name="Copy the command").click()
        page.get_by_text("Copied.").wait_for()
        version = page.locator("#root").get_attribute("data-version")
        server.act("accept")  # The page is drawn again, and must keep what it has just said.
        page.locator(f"#root:not([data-version='{version}'])").wait_for()
        assert page.get_by_text("Copied.").is_visible()
        words = shlex.split(page.evaluate("navigator.clipboard.readText()"))
        page.keyboard.press("Escape")
        expected = json.loads(run(*words[1:], "--json", "--save", "own.npz").out)
        assert (expected["n_rows"], len(expected["columns"])) == (177, 12)
        report = download(page, "Report", tmp_path).read_text("utf-8")
        assert report == (tmp_path / "report.html").read_text("utf-8").replace(
            " --json --save own.npz", ""
        )
        assert "holds results only" in report
        book = pd.read_excel(download(page, "Workbook", tmp_path), "eigenvalues")
        assert list(book["eigenvalue"]) == pytest.approx(expected["eigenvalues"], 1e-14)
        with zipfile.ZipFile(download(page, "Figures as SVG", tmp_path)) as figures:
            assert {"captions.txt", "biplot.svg"} <= {
                x.split("-", 1)[-1] for x in figures.namelist()
            }
        model = download(page, "Model", tmp_path)

        page.get_by_role("link", name="Compare").click()
        assert page.locator("#pane-compare tr", has_text="Rows").nth(1).inner_text().split()[
            1:
        ] == [*("178", "177", "177")]
        page.go_back()
        page.reload()
        other = page.context.new_page()
        other.goto(server.address)
        for tab in (page, other):
            assert tab.locator("#field-components").input_value() == "2"
            assert tab.locator("nav a[href^='#run']").count() == 3
        assert page.locator("#pane-run-3").is_visible()
        other.locator("#field-rotation").select_option("varimax")
        page.locator("#field-rotation option[value=varimax][selected]").wait_for(state="attached")
        assert page.locator("#field-rotation").input_value() == "varimax"
        other.close()

        (new := kh.read_table(tmp_path / "lab.csv").head(5)).to_csv("new.csv", index=False)
        choose(page, "Saved model", model)
        page.get_by_text("It needs 12 columns").wait_for()
        choose(page, "Choose the new rows", tmp_path / "new.csv")
        page.get_by_text("Press Apply for new.csv").wait_for()
        started(page, page.locator("#run").click).get_by_text("S004").wait_for()
        scores = pd.read_csv(download(page, "CSV", tmp_path), index_col=0)
        np.testing.assert_allclose(scores[["PC1", "PC2"]], kh.load("own.npz").transform(new))

        page.get_by_role("button", name="Quit").click()
        page.get_by_role("button", name="Quit now").click()
        page.get_by_text("karhunen has stopped").wait_for()
        assert server.process.wait(60) == 0


def test_a_question_and_a_second_table_by_keyboard(shared, tmp_path):
    page, _ = shared
    table = measurements().rename("S{}".format)
    thousands = table.drop(columns="mass").assign(
        count=[f"1,{200 + j**2 % 700}" for j in range(60)]
    )
    drop(
        page,
        "spectra.csv",
        thousands[["count"]].join(table.iloc[:, :2].round().astype(int)).to_csv(index_label="name"),
    )
    page.get_by_role("button", name="Thousands mark: comma").press("Enter")
    page.get_by_role("cell", name="1200").wait_for()
    table[["mass"]].iloc[::-1].to_csv(tmp_path / "assay.csv", index_label="name")
    choose(page, "Second table", tmp_path / "assay.csv")
    page.get_by_role("button", name="Can these columns predict").press("Enter")
    page.locator("#field-y-box").get_by_text("assay.csv").first.wait_for()
    report = report_of(page, lambda: page.keyboard.press("Control+Enter"))
    assert '"mass"' in report.locator("#findings").inner_text()


def test_users_text_stays_text(shared):
    page, _ = shared
    names = [
        "<img src=x onerror=alert(1)>",
        "'\"><script>alert(2)</script>",
        "{{ 7*7 }}",
        "a\\",
        "-k",
    ]
    table = measurements().set_axis(names, axis=1).assign(kind=["<b>x</b>", "&amp;"] * 30)
    drop(page, "<i>'marks.csv", table.to_csv(index=False))
    assert page.locator("#sheet .name").all_inner_texts() == [*names, "kind"]
    for name in names[:2]:
        page.get_by_label(f"Role of {name}").select_option(label="Supplementary")
    page.get_by_label("Role of -k").select_option(label="Left out")
    page.get_by_text("60 rows and 2 columns").wait_for()
    pane = started(page, page.locator("#run").click)
    pane.get_by_role("button", name="Command and Python").click()
    assert {*names[:2], "--exclude=-k"} <= {*shlex.split(pane.locator("pre").first.inner_text())}
    page.keyboard.press("Escape")
    assert page.locator("main img, main script, main i, aside img, td b").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") == 1280


def test_a_refusal_a_cancel_and_a_crash_leave_the_earlier_runs(shared):
    page, server = shared
    drop(page, "sturdy.csv", measurements().to_csv(index=False))
    good = report_of(page, page.locator("#run").click)
    address = page.url

    page.locator("#field-components").fill("many")
    refused = started(page, page.locator("#run").click).locator(".notice").inner_text()
    assert "“Components”" in refused
    assert "--" not in refused
    page.locator("#field-components").fill("")
    page.get_by_text("More about the method").click()
    page.locator("#field-bootstrap").fill("3000000")
    endless = started(page, page.locator("#run").click)
    endless.get_by_text("Analysing").first.wait_for()
    endless.get_by_role("button", name="Cancel").click()
    endless.get_by_text("You cancelled this").wait_for()
    endless.get_by_role("button", name="Try again").click()
    endless.get_by_text("Analysing").first.wait_for()
    for worker in server.workers():
        worker.kill()
    endless.get_by_text("stopped unexpectedly").wait_for()

    page.get_by_role("button", name="Undo Bootstrap").click()
    again = report_of(page, page.locator("#run").click).locator("#findings").inner_text()
    page.goto(address)
    assert good.locator("#findings").inner_text() == again


def test_advice_in_a_report_is_a_button_and_a_run_takes_new_rows(shared, tmp_path):
    page, _ = shared
    drop(page, "species.csv", dataset("dune").to_csv(index=False))
    report = report_of(page, page.locator("#run").click)
    assert "--preprocess" not in report.locator("main").inner_text()
    advised = report_of(page, report.get_by_role("button", name="hellinger").click)
    assert "square roots of each row" in advised.locator("#methods").inner_text()
    dataset("dune").head(3).to_csv(tmp_path / "new.csv", index=False)
    pane = started(page, lambda: choose(page, "Apply to new rows", tmp_path / "new.csv"))
    pane.get_by_role("columnheader", name="PC1").wait_for()
    assert pane.locator("tbody tr").count() == 3
    assert page.locator("#file").input_value() == "species.csv"
    pane.get_by_role("button", name="Remove").click()
    pane.get_by_role("button", name="Remove it").click()
    pane.wait_for(state="detached")

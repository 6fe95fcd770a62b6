"""The manual's pictures. Run it to redraw those in `docs/images`; `make site` draws the gallery."""

import re
import shlex
import sys
import warnings
from contextlib import chdir
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image

import karhunen as kh
from karhunen._catalogue import COMMANDS, FIGURES
from karhunen._cli.main import main
from karhunen.plot._gallery import gallery

ROOT = Path(__file__).parent.parent
sys.path += [str(ROOT / "tests"), str(ROOT / "tests" / "every")]
JOBS = ("analysis", "questionnaire", "calibration", "classes", "monitoring", "time", "survey")
COLUMN, PAGE = 4.2, 6.4  # Inches.


def compact(file):
    """Return a PNG with few enough colours to be small."""
    image = Image.open(file).convert("RGB")
    image.thumbnail((1280, 1280), Image.Resampling.LANCZOS)
    image.quantize(256, Image.Quantize.MAXCOVERAGE).save(out := BytesIO(), "png", optimize=True)
    return out.getvalue()


def draw(exhibit, inches):
    figure, caption = exhibit.render(inches)
    figure.savefig(file := BytesIO(), format="png", dpi=180)
    return compact(file), caption


def results():
    """Yield analyses that have every figure between them, those that show it best first."""
    from jobs import all_examples
    from truth import DATA, dataset

    good, new = (kh.read_table(DATA / f"plant_{name}.csv") for name in ("good", "new"))
    plant = good.merge(new, how="outer")
    yield kh.analyze(kh.read_table(DATA / "lab_sheet.csv"))
    yield kh.analyze(plant, kh.PCAMonitor(), supplementary_rows=list(plant["time"][len(good) :]))
    yield kh.analyze(dataset("gasoline"), kh.PLS(), y="octane")
    yield kh.analyze(dataset("dune"), kh.RDA(), y=dataset("dune_env")[["A1", "Management"]])
    yield kh.analyze(dataset("varespec"), kh.PCoA(), samples=dataset("varechem").iloc[:, :7])
    yield kh.rolling(rates := kh.read_table(DATA / "rates.csv"), kh.PCA(3, preprocess="diff"), 60)
    yield kh.analyze(rates, kh.PCA(3))
    for example in all_examples().values():
        yield kh.analyze(example.data, example.model, **example.roles)


def every_figure():
    """Return the method, the picture and the caption of each function in `kh.plot`."""
    found = {}
    with warnings.catch_warnings(action="ignore", category=kh.errors.KarhunenWarning):
        for result in results():
            for exhibit in gallery(result):
                if (name := exhibit.declared.draw) not in found:
                    found[name] = (result.title, *draw(exhibit, COLUMN))
    assert set(found) == set(FIGURES), f"No example has {set(FIGURES) - set(found)}."
    return found


def job_picture(page):
    """Return the main figure of the first analysis among a page's commands."""
    from manual_files import write_files_named_in

    text = (ROOT / "docs" / f"{page}.md").read_text("utf-8").replace("\\\n", " ")
    lines = (shlex.split(x, comments=True) for x in re.findall(r"^karhunen (.*)", text, re.M))
    words = next(words for words in lines if words[0] in COMMANDS)
    write_files_named_in(" ".join(words))
    drawing = ["--figures", page, "--figure-format", "png", "--figure-width", "130"]
    assert main([*words, *drawing]) == 0
    return compact(Path(page, Path(page, "captions.txt").read_text("utf-8").split()[0]))


def screenshots(report, sheet):
    """Return pictures of a report, and of the workbench with a sheet and its run."""
    from browsing import chromium
    from serving import served

    shots = {}
    with chromium() as browser, served(Path("app").resolve(), "--no-browser", sheet) as server:
        page = browser.new_page(viewport={"width": 1200, "height": 745})
        page.goto(report.resolve().as_uri())
        shots["report"] = page.screenshot()
        page.set_viewport_size({"width": 1280, "height": 700})
        page.goto(server.address)
        page.locator("#sheet").wait_for()
        shots["workbench-data"] = page.screenshot()
        page.locator("#run").click()
        page.frame_locator("iframe").locator("html.embedded").wait_for()
        page.mouse.move(0, 0)
        page.wait_for_timeout(500)
        shots["workbench"] = page.screenshot()
    return {name: compact(BytesIO(shot)) for name, shot in shots.items()}


if __name__ == "__main__":
    with TemporaryDirectory() as folder, chdir(folder):
        wines = kh.analyze(kh.read_table(sheet := ROOT / "tests" / "data" / "lab_sheet.csv"))
        exhibits = {exhibit.declared.draw: exhibit for exhibit in gallery(wines)}
        pictures = {"scree": draw(exhibits["scree"], PAGE)[0]}
        pictures |= screenshots(kh.report(wines, "wines.html"), sheet)
        pictures |= {page: job_picture(page) for page in JOBS}
    for name, content in pictures.items():
        (ROOT / "docs" / "images" / f"{name}.png").write_bytes(content)

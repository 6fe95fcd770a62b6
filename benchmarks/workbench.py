"""How soon the workbench shows a rerun's findings and its report, from the click, in Chromium.

python benchmarks/workbench.py
"""

import shutil
import sys
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from playwright.sync_api import sync_playwright

TESTS = Path(__file__).parent.parent / "tests"
sys.path.append(str(TESTS))
RERUNS, TARGET = 10, 1.0
STOPWATCH = """(number) => {
    let start;
    addEventListener("pointerdown", () => (start = performance.now()), { once: true });
    const until = (isShown) => new Promise(function check(done) {
        const pane = document.getElementById(`pane-run-${number}`);
        if (pane && isShown(pane)) done((performance.now() - start) / 1000);
        else setTimeout(check, 10, done);
    });
    window.findings = until((pane) => pane.querySelector("li, iframe"));
    window.report = until((pane) =>
        pane.querySelector("iframe")?.contentDocument.querySelector(".embedded"));
}"""


def rerun(page, number, waits_for_report):
    """Change the count, run, and return the seconds to the findings and to the report."""
    page.locator("#field-components").fill(str(2 + number % 4))
    page.evaluate(STOPWATCH, number)
    page.locator("#run").click()
    findings = page.evaluate("findings")
    return findings, page.evaluate("report") if waits_for_report else None


def main():
    from serving import served

    sheet = TESTS / "data" / "lab_sheet.csv"
    with TemporaryDirectory() as folder, sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        start = time.perf_counter()
        with served(Path(folder), "--no-browser", sheet) as server:
            page.goto(server.address)
            print(f"The page opens after {time.perf_counter() - start:.2f} s", end="")
            page.locator("#sheet").wait_for()
            print(f", and shows the table after {time.perf_counter() - start:.2f} s.")
            rerun(page, 1, True)
            times = [rerun(page, 2 + j, True) for j in range(RERUNS)]
            hasty = [rerun(page, 2 + RERUNS + j, j % 2)[0] for j in range(RERUNS)][1::2]
    findings, reports = zip(*times, strict=True)
    lines = {"findings": findings, "report": reports, "findings, while a report is drawn": hasty}
    for name, seconds in lines.items():
        print(f"{name}: median {median(seconds):.2f} s, slowest {max(seconds):.2f} s")
    sys.exit(max(findings) > TARGET)


if __name__ == "__main__":
    main()

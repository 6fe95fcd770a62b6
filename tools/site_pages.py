"""The site's pages that are not in `docs/`: those of the top folder, and the reference."""

from pathlib import Path

from mkdocs.structure.files import File

import karhunen
from karhunen._catalogue import ESTIMATORS, FIGURES

ROOT = Path(__file__).parent.parent
COPIED = {
    "index.md": "README.md",
    "contributing.md": "CONTRIBUTING.md",
    "changelog.md": "CHANGELOG.md",
}


def reference(title, places):
    return f"# {title}\n\n" + "".join(f"::: karhunen.{x.replace(':', '.')}\n\n" for x in places)


def on_files(files, config):
    others = (name for name in karhunen.__all__ if name not in (*ESTIMATORS, "errors", "plot"))
    functions = [f"{getattr(karhunen, x).__module__.partition('.')[2]}:{x}" for x in others]
    pages = {
        **{page: (ROOT / name).read_text("utf-8") for page, name in COPIED.items()},
        "estimators.md": reference("Estimators", ESTIMATORS.values()),
        "functions.md": reference("Functions", functions),
        "figures.md": reference("Figures in kh.plot", FIGURES.values()),
        "tables.css": ".wy-table-responsive table td { white-space: normal; }\n",
    }
    for page, text in pages.items():
        files.append(File.generated(config, page, content=text.replace("](docs/", "](")))
    for path in (ROOT / "examples").glob("*.py"):
        files.append(File.generated(config, f"examples/{path.name}", abs_src_path=str(path)))


def on_page_markdown(markdown, **_):
    for name in ("../CONTRIBUTING.md", "CONTRIBUTING.md"):
        markdown = markdown.replace(f"]({name}", "](contributing.md")
    markdown = markdown.replace("](CHANGELOG.md", "](changelog.md")
    return markdown.replace("](../examples/", "](examples/")

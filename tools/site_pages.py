"""The site's pages that are not in `docs/`: the top folder's, the reference and the gallery."""

import shutil
import sys
from contextlib import chdir
from functools import cache
from itertools import groupby
from pathlib import Path
from tempfile import TemporaryDirectory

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


@cache
def figures():
    sys.path.append(str(ROOT / "tools"))  # MkDocs undoes what a hook adds as it is imported.
    from pictures import every_figure

    return every_figure()


def gallery():
    parts = []
    for method, names in groupby(figures(), lambda name: figures()[name][0]):
        parts.append(f"## {method}\n")
        for name in names:
            anchor = "karhunen." + FIGURES[name].replace(":", ".")
            caption = figures()[name][2].replace("<", "&lt;")
            parts.append(
                f'<figure markdown="span">![{name}](gallery/{name}.png)<figcaption>'
                f"[`kh.plot.{name}`](figures.md#{anchor}). {caption}</figcaption></figure>\n"
            )
    return "\n".join(parts)


def example_files():
    """Return a zip archive of the files that the manual's examples read."""
    from manual_files import write_files_named_in

    with TemporaryDirectory() as folder, chdir(folder):
        Path("files").mkdir()
        with chdir("files"):
            pages = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]
            write_files_named_in(" ".join(page.read_text("utf-8") for page in pages))
            credits = (ROOT / "tests" / x / "README.md" for x in ("data", "reference"))
            notice = "The files that are not credited below are simulated.\n\n"
            text = notice + "\n".join(path.read_text("utf-8") for path in credits)
            Path("README.md").write_text(text, "utf-8")
        return Path(shutil.make_archive("files", "zip", "files")).read_bytes()


def on_files(files, config):
    others = (name for name in karhunen.__all__ if name not in (*ESTIMATORS, "errors", "plot"))
    functions = [f"{getattr(karhunen, x).__module__.partition('.')[2]}:{x}" for x in others]
    pages = {
        **{page: (ROOT / name).read_text("utf-8") for page, name in COPIED.items()},
        "estimators.md": reference("Estimators", ESTIMATORS.values()),
        "functions.md": reference("Functions", functions),
        "figures.md": reference("Figures in kh.plot", FIGURES.values()),
        "site.css": (ROOT / "tools" / "site.css").read_text("utf-8"),
    }
    for page, text in pages.items():
        files.append(File.generated(config, page, content=text.replace("](docs/", "](")))
    for name, (_, picture, _) in figures().items():
        files.append(File.generated(config, f"gallery/{name}.png", content=picture))
    sheet = str(ROOT / "tests" / "data" / "lab_sheet.csv")
    files.append(File.generated(config, "lab_sheet.csv", abs_src_path=sheet))
    files.append(File.generated(config, "example-files.zip", content=example_files()))
    for path in (ROOT / "examples").glob("*.py"):
        files.append(File.generated(config, f"examples/{path.name}", abs_src_path=str(path)))


def on_page_markdown(markdown, page, **_):
    if page.file.src_uri == "gallery.md":
        markdown += "\n" + gallery()
    markdown = markdown.replace("](../tests/data/", "](")
    markdown = markdown.replace("`example-files.zip`", "[example-files.zip](example-files.zip)")
    for name in ("../CONTRIBUTING.md", "CONTRIBUTING.md"):
        markdown = markdown.replace(f"]({name}", "](contributing.md")
    markdown = markdown.replace("](CHANGELOG.md", "](changelog.md")
    return markdown.replace("](../examples/", "](examples/")

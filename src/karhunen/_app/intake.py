"""In a worker: files that do not come through the browser, and what each new file is."""

import shutil
from pathlib import Path

from karhunen._app.uploads import check_room, plain_path
from karhunen._cli.commands.demo import wine_table
from karhunen._cli.outputs import files_read, is_model
from karhunen._files.annotated_files import is_annotated


def copy_files(path: Path | None, batch: Path) -> None:
    """Copy a file with any that go with it, such as a .fam; or a folder; or else the demo."""
    batch.mkdir()
    if path is None:
        wine_table().to_csv(batch / "wines.csv", index=False)
        return
    paths = path.rglob("*") if path.is_dir() else files_read([str(path)])
    files = {each: each.relative_to(path.parent) for each in paths if each.is_file()}
    check_room(sum(each.stat().st_size for each in files), batch)
    for file, name in files.items():
        (copy := batch / plain_path(name.as_posix())).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, copy)


def sort_files(batch: Path) -> tuple[list[str], str]:
    """Return the names of the data among some new files, the largest first; and of any model.

    A format's main file, such as a .bed, stands for those that go with it.
    """
    paths = sorted(batch.iterdir(), key=lambda x: (not is_annotated(x), -x.stat().st_size))
    models = [path.name for path in paths if is_model(path)]
    names = [path.name for path in paths if path.name not in models]
    return names[:1] if is_annotated(paths[0]) else names, next(iter(models), "")

"""Show what differs between a commit and the working tree, on every example and variant.

    python tools/compare.py COMMIT

Tables are compared bit for bit, with the sentences, captions, figure titles, terminal output and
the names in model files. A change that only moves code should leave nothing to show.
"""

import contextlib
import io
import json
import os
import pickle
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

ROOT = Path(__file__).parent.parent


def printed(arguments):
    from karhunen._cli.main import main

    with contextlib.redirect_stdout(out := io.StringIO()), contextlib.redirect_stderr(out):
        return main(arguments), out.getvalue()


def observations(example, folder):
    import numpy as np

    import karhunen as kh
    from karhunen._report.excerpts import excerpts
    from karhunen.plot._gallery import gallery

    result = kh.analyze(example.data, example.model, **example.roles)
    for name, table in result.tables.items():
        yield f"table {name}", table.to_csv()
    yield "words", (result.title, result.methods, result.notes, result.findings)
    yield "statistics", repr(dict(result.statistics))
    yield "figures", [exhibit.title for exhibit in gallery(result)]
    for excerpt in excerpts(result, 10**7):
        yield f"caption {excerpt.name}", (excerpt.caption.heading, excerpt.caption.explanation)
        yield f"excerpt {excerpt.name}", (excerpt.topic, excerpt.cut, repr(excerpt.columns))
    manifest = json.loads(np.load(kh.save(result.model, folder / "model.npz"))["manifest"].item())
    yield "stored names", sorted(manifest["model"]["state"])


def record(path):
    sys.path[:0] = [str(ROOT / "tests"), str(ROOT / "tests" / "every")]
    from jobs import all_examples
    from variants import VARIANTS

    warnings.simplefilter("ignore")
    found, folder = {}, Path(path).parent
    listed = json.loads((ROOT / "src/karhunen/_catalogue.json").read_text("utf-8"))["commands"]
    commands = {each["estimator"]: name for name, each in listed.items()}
    for name, example in (all_examples() | VARIANTS).items():
        found |= {(name, what): seen for what, seen in observations(example, folder)}
        if name in commands:
            command = [commands[name], str(example.write(folder)), *example.flags]
            found[name, "terminal"] = printed(command), printed([*command, "--json"])
    Path(path).write_bytes(pickle.dumps(found))


def recorded(tree, folder):
    """Each tree is recorded by its own copy of this file, which knows where its modules are."""
    environment = os.environ | {"PYTHONPATH": str(tree / "src"), "OPENBLAS_NUM_THREADS": "1"}
    command = [sys.executable, tree / "tools" / "compare.py", "--record", folder / "seen"]
    subprocess.run(command, env=environment, check=True)
    return pickle.loads((folder / "seen").read_bytes())


def main(commit):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        archive = subprocess.check_output(["git", "archive", commit], cwd=ROOT)
        subprocess.run(["tar", "-x"], input=archive, cwd=folder, check=True)
        before, after = recorded(folder, folder), recorded(ROOT, folder)
    differing = [key for key in before | after if before.get(key) != after.get(key)]
    for key in differing:
        print(*key, f"\n  was {before.get(key)!r:.300}\n  now {after.get(key)!r:.300}")
    print(f"{len(differing)} of {len(before | after)} differ.")
    return bool(differing)


if __name__ == "__main__":
    sys.exit(record(sys.argv[2]) if sys.argv[1] == "--record" else main(sys.argv[1]))

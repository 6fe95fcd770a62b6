"""Time `karhunen pca FILE --json` beside a script that reads, scales and fits with scikit-learn.

    python command.py FOLDER [--digits N] [--repeats N]

Each table has five real components, noise, and one grouping of three levels.
"""

import argparse
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd

SHAPES = [(100_000, 100), (500_000, 30), (300, 20_000)]
SCRIPT = """
import sys
import pandas as pd
from sklearn.decomposition import PCA
from sklearn.preprocessing import StandardScaler
numbers = pd.read_csv(sys.argv[1]).select_dtypes("number")
pca = PCA(5)
pca.fit_transform(StandardScaler().fit_transform(numbers))
print(pca.explained_variance_ratio_)
"""


def write_table(path: Path, n: int, p: int, digits: int) -> None:
    rng = np.random.default_rng(0)
    groups = rng.integers(3, size=n)
    factors = rng.normal(size=(n, 5)) + rng.normal(size=(3, 5))[groups]
    cells = factors @ rng.normal(size=(5, p)) + 2 * rng.normal(size=(n, p)) + 10
    table = pd.DataFrame(cells.round(digits)).add_prefix("x")
    table.assign(site=np.take(["north", "south", "east"], groups)).to_csv(path, index=False)


def seconds(words: list[str]) -> float:
    start = time.perf_counter()
    subprocess.run(words, check=True, capture_output=True)
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description="Time the whole command beside a script.")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--digits", type=int, default=6, help="after the decimal point")
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    for n, p in SHAPES:
        if not (path := args.folder / f"{n}x{p}-{args.digits}.csv").exists():
            write_table(path, n, p, args.digits)
        ours = [str(Path(sys.executable).with_name("karhunen")), "pca", str(path), "--json"]
        theirs = [sys.executable, "-c", SCRIPT, str(path)]
        mine, other = np.min(
            [[seconds(ours), seconds(theirs)] for _ in range(args.repeats)], axis=0
        )
        print(
            f"{n:,} x {p:,}: {mine:.2f} s, the script {other:.2f} s: {other / mine:.2f}x",
            flush=True,
        )


if __name__ == "__main__":
    main()

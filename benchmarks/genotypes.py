"""Time ten components of a genotype file beside the field's own tools, from file to file.

    python genotypes.py FOLDER [--seed N] [--sizes 4000x100000 20000x50000] [--alone]

The peers are `plink2 --pca`, exact and `approx`, and PCAone, each where it is on PATH. Twelve
populations of falling distance give ten real axes, the last of them weak, and 1% of the calls are
blank. A peer counts only if each of its axes correlates at 0.99 with karhunen's. The exit status
is 1 unless a peer does, and karhunen reaches the target beside the quickest, within its memory.
With --alone no peer runs, for sizes that they could not take.

Two seconds of each run are imports, and the rest grows with the number of calls. From that, the
manual works out ten components of 500,000 samples and 150,000 variants: a file of 19 GB, read about
16 times, at 22 s a pass on two cores. On 16 workers of 4 threads, a pass would take 0.7 s, and the
time to send each worker 37 MB and merge 64 MB from each thread. That makes about a minute if a
worker can send 1 GB a second, with 0.3 GB for each thread and 1 GB at the client. None of this is
measured.
"""

import argparse
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd

TARGET, MEGABYTES = 3.0, 500
EXACT_ROWS = 8000
"""Beyond it, plink2's n x n matrix takes many minutes."""
# A small launcher stands between, or a child would inherit this process's peak.
LAUNCH = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def write_cohort(path: Path, n: int, p: int, rng: np.random.Generator) -> None:
    """Write PLINK's three files, for a number of samples that is a multiple of four."""
    drift = np.geomspace(0.08, 0.012, 12)[:, None]
    origin = rng.integers(12, size=n)
    path.with_suffix(".fam").write_text("".join(f"0 s{i} 0 0 0 -9\n" for i in range(n)))
    path.with_suffix(".bim").write_text("".join(f"1 v{j} 0 {j + 1} A G\n" for j in range(p)))
    with path.open("wb") as bed:
        bed.write(b"\x6c\x1b\x01")
        for count in map(len, np.array_split(np.arange(p), 1 + n * p // 10**6)):
            shares = rng.uniform(0.1, 0.9, count) + drift * rng.normal(size=(12, count))
            shares = shares.clip(0.01, 0.99).T
            # One draw of 16 bits gives a call: blank, or two, one or no copies of the first allele.
            two, some = (655 + 64881 * x for x in (shares**2, 1 - (1 - shares) ** 2))
            draws = rng.bit_generator.random_raw(count * n // 4).view("u2").reshape(count, n)
            low = (draws < 655) | (draws >= some.astype("u2").take(origin, axis=1))
            high = draws >= two.astype("u2").take(origin, axis=1)
            codes = (low.view("u1") + high.view("u1") * np.uint8(2)).view("<u4")
            bed.write(((codes * np.uint32(0x01041040)) >> 24).astype("u1").tobytes())


def timed(words: list[str], folder: Path) -> tuple[float, float]:
    start = time.perf_counter()
    peak = int(subprocess.check_output([sys.executable, "-S", "-c", LAUNCH, *words], cwd=folder))
    return time.perf_counter() - start, peak / 1024


def last_ten(path: Path) -> np.ndarray:
    table = pd.read_csv(path, sep=r"[,\s]+", engine="python", header=None, dtype=str)
    return table.iloc[:, -10:].apply(pd.to_numeric, errors="coerce").dropna().to_numpy()


def race(folder: Path, n: int, p: int, is_alone: bool) -> tuple[float, float]:
    """Return karhunen's speed over the quickest peer that agrees with it, and its memory."""
    ours = [str(Path(sys.executable).with_name("karhunen")), "reduce", "cohort.bed", "ours.csv"]
    seconds, megabytes = min(timed([*ours, "-k", "10"], folder) for _ in range(2))
    print(f"{n:,} x {p:,}\n  {'karhunen':16} {seconds:6.1f} s {megabytes:6.0f} MB", flush=True)
    plink = "plink2 --bfile cohort --out theirs --threads 2 --pca 10"
    peers = {
        "plink2 approx": (f"{plink} approx", "theirs.eigenvec"),
        "PCAone": ("PCAone -b cohort -k 10 -n 2 -o theirs", "theirs.eigvecs"),
        "PCAone, on disk": ("PCAone -b cohort -k 10 -n 2 -m 0.5 -o theirs", "theirs.eigvecs"),
    } | ({"plink2": (plink, "theirs.eigenvec")} if n <= EXACT_ROWS else {})
    scores, ratios = last_ten(folder / "ours.csv"), []
    for name, (command, output) in peers.items():
        if shutil.which(command.split()[0]) and not is_alone:
            theirs, peak = timed(command.split(), folder)
            pairs = zip(scores.T, last_ten(folder / output).T, strict=True)
            worst = min(abs(np.corrcoef(*pair)[0, 1]) for pair in pairs)
            ratios += [theirs / seconds] * bool(worst >= 0.99)
            print(f"  {name:16} {theirs:6.1f} s {peak:6.0f} MB, worst axis {worst:.4f}", flush=True)
    return min(ratios, default=0), megabytes


def main() -> int:
    parser = argparse.ArgumentParser(description="Time a PCA of genotypes beside its peers.")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--sizes", nargs="+", default=["4000x100000", "20000x50000"])
    parser.add_argument("--alone", action="store_true")
    args, found = parser.parse_args(), []
    for n, p in (map(int, size.split("x")) for size in args.sizes):
        write_cohort(args.folder / "cohort.bed", n, p, np.random.default_rng(args.seed))
        found.append(race(args.folder, n, p, args.alone))
    if args.alone:
        return 0
    figures = ", ".join(f"{ratio:.2f}x in {megabytes:.0f} MB" for ratio, megabytes in found)
    print(f"{figures}, beside the quickest peer (targets: {TARGET:g}x, {MEGABYTES} MB)")
    return int(any(ratio < TARGET or megabytes > MEGABYTES for ratio, megabytes in found))


if __name__ == "__main__":
    sys.exit(main())

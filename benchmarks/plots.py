"""Time each figure, drawn and saved, and a biplot beside one made with bare matplotlib.

    python benchmarks/plots.py [--rows N] [--columns N]

The exit status is 1 if an SVG passes 400 kB, or the biplot is slower than the bare one.
"""

import argparse
import io
import sys
import time

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import karhunen as kh
from karhunen.plot._gallery import gallery

SVG_BYTES = 400_000


def analysed(rows, columns):
    rng = np.random.default_rng(0)
    groups = rng.integers(0, 4, rows)
    signal = rng.normal(size=(rows, 3)) + 2 * rng.normal(size=(4, 3))[groups]
    table = pd.DataFrame(signal @ rng.normal(size=(3, columns)) + rng.normal(size=(rows, columns)))
    table = table.add_prefix("x").assign(site=pd.Categorical.from_codes(groups, list("NESW")))
    return kh.analyze(table, kh.PCA(3, scale=True))


def bare_biplot(result):
    """Every point, arrow and name, with no care for overlaps."""
    ax = Figure((7.2, 6)).add_subplot()
    scores, tips = result.rows.coordinates, result.columns.coordinates
    for _, own in scores.groupby(result.tables["groups"]["site"], observed=True):
        ax.plot(own["PC1"], own["PC2"], ".")
    origin = np.zeros(len(tips))
    ax.quiver(origin, origin, tips["PC1"], tips["PC2"], angles="xy", scale_units="xy", scale=1)
    for name, x, y, _ in tips.itertuples():
        ax.text(x, y, name)
    return ax.figure


def saved(figure, kind):
    figure.savefig(file := io.BytesIO(), format=kind, dpi=150)
    return len(file.getvalue())


def best_time(make, *arguments):
    times = []
    for _ in range(2):
        start = time.perf_counter()
        saved(make(*arguments), "png")
        times.append(time.perf_counter() - start)
    return min(times)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--columns", type=int, default=5000)
    options, is_met = parser.parse_args(), True
    for shape in ((options.rows, 10), (200, options.columns)):
        result, seconds = analysed(*shape), {}
        print(f"{shape[0]:,} rows x {shape[1]:,} columns")
        for exhibit in gallery(result):
            seconds[exhibit.name] = best_time(lambda each: each.render()[0], exhibit)
            size = saved(exhibit.render()[0], "svg")
            print(
                f"  {exhibit.title:20} PNG {seconds[exhibit.name]:5.2f} s, SVG {size // 1000:4} kB"
            )
            is_met &= size < SVG_BYTES
        bare = best_time(bare_biplot, result)
        print(f"  {'Bare biplot':20} PNG {bare:5.2f} s, {bare / seconds['biplot']:.1f} times ours")
        is_met &= seconds["biplot"] < bare
    return int(not is_met)


if __name__ == "__main__":
    sys.exit(main())

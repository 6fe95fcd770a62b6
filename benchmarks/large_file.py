"""Time and peak memory of `karhunen reduce` on files of 768 float32 columns.

python benchmarks/large_file.py FOLDER [GIGABYTES ...]
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

COLUMNS, ROWS_A_BLOCK = 768, 50_000


def write(path: str, blocks: int) -> None:
    import numpy as np
    from speed import power_law

    block = power_law(ROWS_A_BLOCK, COLUMNS, "float32")
    header = {"descr": "<f4", "fortran_order": False, "shape": (blocks * ROWS_A_BLOCK, COLUMNS)}
    with Path(path).open("wb") as file:
        np.lib.format.write_array_header_1_0(file, header)
        for number in range(blocks):
            file.write((block + np.float32(number / 1000)).data)


def in_memory(path: str) -> None:
    import numpy as np

    import karhunen as kh

    X, model, start = np.load(path), kh.PCA(256), time.perf_counter()
    model.fit_transform(X)
    middle = time.perf_counter()
    shutil.copyfile(path, f"{path}.copy")
    copying = time.perf_counter() - middle
    print(f"  fit_transform in memory {middle - start:.1f} s, a copy {copying:.1f} s")


# Each in a process of its own: a child inherits its parent's peak.
if sys.argv[1] == "--write":
    sys.exit(write(sys.argv[2], int(sys.argv[3])))
if sys.argv[1] == "--in-memory":
    sys.exit(in_memory(sys.argv[2]))
for gigabytes in map(float, sys.argv[2:] or [1.5, 6]):
    with tempfile.TemporaryDirectory(dir=sys.argv[1]) as folder:
        blocks, given = round(gigabytes * 1e9 / (4 * COLUMNS * ROWS_A_BLOCK)), f"{folder}/in.npy"
        subprocess.run([sys.executable, __file__, "--write", given, str(blocks)], check=True)
        command = [sys.executable, "-m", "karhunen", "reduce", given, f"{folder}/out.npy"]
        start = time.perf_counter()
        _, status, usage = os.wait4(subprocess.Popen([*command, "-k", "256"]).pid, 0)
        seconds = time.perf_counter() - start
        assert status == 0
        print(
            f"{gigabytes:g} GB: {seconds:.1f} s, peak {usage.ru_maxrss * 1024 / 1e6:.0f} MB",
            flush=True,
        )
        subprocess.run([sys.executable, __file__, "--in-memory", given], check=True)

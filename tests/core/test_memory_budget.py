"""The budget knows of containers and of limits on the address space."""

import subprocess
import sys

import pytest

from karhunen._sources import memory

MB = 2**20
SECOND = ("memory.max", "memory.current", "")
FIRST = ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_")


def group(folder, names, limit, own, mapped=0):
    """Mapped pages count towards a group's usage, as part of its cache of files."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / names[0]).write_text(f"{limit if limit == 'max' else limit * MB}\n")
    (folder / names[1]).write_text(f"{(own + mapped) * MB}\n")
    (folder / "memory.stat").write_text(f"shmem 5\n{names[2]}active_file {mapped * MB}\n")


def rooms(tmp_path, groups, mount):
    (tmp_path / "cgroup").write_text(groups)
    (tmp_path / "mountinfo").write_text(f"22 1 0:5 / /proc rw - proc proc rw\n{mount}\n")
    return [room // MB + 128 for room in memory.group_rooms(tmp_path)]


def test_nested_groups_of_the_second_version(tmp_path):
    group(tmp_path / "fs/batch", SECOND, 1000, 600)
    group(tmp_path / "fs/batch/job", SECOND, 900, 200, mapped=650)
    group(tmp_path / "fs/batch/job/step", SECOND, "max", 100)
    mount = f"30 25 0:26 / {tmp_path}/fs rw shared:4 - cgroup2 cgroup2 rw,nsdelegate"
    assert rooms(tmp_path, "0::/batch/job/step\n", mount) == [700, 400]


def test_a_container_of_the_first_version_sees_only_its_own_folder(tmp_path):
    group(tmp_path / "memory", FIRST, 800, 100, mapped=300)
    mount = f"40 36 0:36 /docker/abc {tmp_path}/memory ro - cgroup cgroup rw,memory"
    assert rooms(tmp_path, "5:cpu:/other\n4:memory:/docker/abc\n0::/\n", mount) == [700]


def test_no_limit_and_no_groups(tmp_path):
    group(tmp_path / "memory", FIRST, 2**43 - 1, 100)
    mount = f"40 36 0:36 / {tmp_path}/memory rw - cgroup cgroup rw,memory"
    assert rooms(tmp_path, "4:memory:/\n", mount) == []
    assert list(memory.group_rooms(tmp_path / "absent")) == []


LIMITED = """
import resource, psutil, numpy as np
from scipy import sparse
from karhunen import PCA

X = sparse.diags_array(1 / np.arange(1.0, 7001), shape=(8000, 7000), format="csr")
PCA(2).fit(X[:300, :20].toarray())
limit = psutil.Process().memory_info().vms + 300 * 10**6
resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
print(PCA(2).fit(X).fit_info_.solver)
try:
    PCA(2, svd_solver="covariance_eigh").fit(X)  # Its matrix alone takes 392 MB.
except MemoryError as error:
    print(type(error).__name__)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="Other systems do not enforce this limit.")
def test_under_ulimit_a_route_that_fits_is_taken_and_one_that_does_not_is_refused():
    printed = subprocess.check_output([sys.executable, "-c", LIMITED], text=True)
    assert printed.split() == ["lanczos", "LimitError"]

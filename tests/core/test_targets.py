"""Which target a machine gets; and ARM's inner loops, which no emulator can time."""

import re
from collections import Counter
from pathlib import Path

import pytest

from karhunen._linalg.kernels import machine
from karhunen._linalg.kernels.programs.program import DOUBLE, INDEX, SINGLE
from karhunen._linalg.kernels.targets import AVX2, AVX512, NEON, find_target

compiler = pytest.importorskip("karhunen._linalg.kernels.programs.compiler")


def features(instructions):
    return frozenset(instructions.needs.split())


@pytest.mark.parametrize(
    ("system", "has", "expected"),
    [
        ("linux", features(AVX512), (AVX512, "ccc", True)),
        ("linux", features(AVX512) - {"AVX512BW"}, (AVX2, "ccc", True)),
        ("linux", features(AVX2) - {"FMA3"}, None),
        ("linux", features(NEON), (NEON, "ccc", False)),
        ("win32", features(AVX2), (AVX2, "win64cc", False)),
        ("win32", features(NEON), None),
        ("darwin", features(AVX2), (AVX2, "ccc", False)),
        ("darwin", features(NEON), (NEON, "ccc", False)),
        ("freebsd14", features(AVX2), None),
    ],
)
def test_a_machine_gets_the_best_target_that_it_can_run(system, has, expected):
    target = find_target(system, has)
    assert (target and target[1:]) == expected


@pytest.mark.skipif(
    machine.find_target() not in [find_target("linux", features(x)) for x in (AVX2, AVX512)],
    reason="needs x86 Linux",
)
@pytest.mark.parametrize(
    ("extension", "flag"), [("avxvnni", "avx_vnni"), ("avx512vnni", "avx512_vnni")]
)
def test_extensions_are_those_that_linux_lists(extension, flag):
    assert machine._has_extension(extension) == (flag in Path("/proc/cpuinfo").read_text().split())


def arm_loops(name, variant):
    """Return a count of the instructions in each loop that multiplies and has no branch within."""
    target = find_target("darwin", features(NEON))
    generator, module = compiler.optimised(compiler.PROGRAMS[name], variant, target)
    text = generator.emit_assembly(module)
    assert not re.search(r"\b[wx]18\b", text)  # Apple's own register.
    loops = []
    for _, body in re.findall(r"^(\.LBB\w+):.*\n((?:(?!\.LBB).*\n)*?)\tb\.\w+\t\1$", text, re.M):
        counts = Counter(re.findall(r"^\t(\w+)", body, re.M))
        products, loads = (
            counts["fmla"] + counts["fmls"] + counts["sdot"],
            counts["ldr"] + 2 * counts["ldp"],
        )
        spills = len(re.findall(r"\[(sp|x29)", body))
        loops.append(Counter(products=products, loads=loads, spills=spills, all=counts.total() + 1))
    return [loop for loop in loops if loop["products"]]


@pytest.mark.parametrize(
    ("name", "variant", "loads"),
    [
        *(("add_products", (x,), n) for x, n in zip(NEON.arithmetics, (7, 7, 8), strict=True)),
        ("multiply", (SINGLE, False), 7),
        ("multiply", (DOUBLE, False), 8),
        ("multiply", (SINGLE, True), 10),
        ("multiply", (DOUBLE, True), 10),
    ],
    ids=str,
)
def test_arms_blocks_stay_in_registers(name, variant, loads):
    """A turn is four rows of a block, each of 24 multiply-adds for so many registers loaded."""
    loops = arm_loops(name, variant)
    assert not any(loop["spills"] for loop in loops)
    main = max(loops, key=lambda loop: loop["products"])
    assert (main["products"], main["loads"]) == (4 * 24, 4 * loads)
    assert main["all"] <= 1.5 * main["products"]


@pytest.mark.parametrize(
    ("name", "variant", "products"),
    [("gather", (SINGLE, INDEX), 16), ("gather", (DOUBLE, INDEX), 16), ("sweep", (), 32)],
    ids=str,
)
def test_arms_other_products_spill_nothing(name, variant, products):
    loops = arm_loops(name, variant)
    assert not any(loop["spills"] for loop in loops)
    assert max(loop["products"] for loop in loops) == products

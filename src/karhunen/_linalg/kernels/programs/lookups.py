"""Products with two-bit calls, which are never unpacked.

Two calls have sixteen combinations. Their sums are put in a table, so that one look-up stands for
two multiply-adds of each vector (Arlazarov and others 1970). The sixteen tables for 32 calls fill
half of the first cache; tables for whole bytes would not fit.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from karhunen._linalg.kernels.programs.program import DOUBLE, INDEX, LINE, SINGLE, program

if TYPE_CHECKING:
    from karhunen._linalg.kernels.programs.code import Code, Pointer
    from karhunen._linalg.kernels.programs.values import Value

WIDTH = 16
"""Vectors that are multiplied at once. An entry of a table is then one cache line."""
WORD = 32
"""Calls in 64 bits."""
STRIP = 128
"""Samples whose codes are taken apart at once. Arrays by sample are padded to a multiple."""
TILE = 2048
"""Samples, or variants, whose sums are kept in single precision."""
SCRATCH = (16 * 16 + TILE) * LINE + 16 * (TILE + 1)
"""Bytes: the tables, a tile's sums, and a list of blanks."""
_VARIANTS = 1024
_BYTE = np.dtype(np.uint8)
_LOW_BITS = 0x5555555555555555


@program()
def count_codes(
    code: Code, codes_at: Value, row_bytes: Value, n_variants: Value, n: Value, out_at: Value
) -> None:
    """Write how many of each variant's `n` calls have each of the four codes."""
    for variant in code.range(0, n_variants):
        row = code.pointer(codes_at + variant * row_bytes, INDEX)
        low, high, both = (code.variable() for _ in range(3))
        for first in code.range(0, n, WORD):
            present = code.number(_LOW_BITS) >> (first + WORD - n).at_least(0) * 2
            word = (row + (first >> 5)).load()
            low.add((word & present).count_ones())
            high.add((word >> 1 & present).count_ones())
            both.add((word & word >> 1 & present).count_ones())
        counts = [low.value - both.value, high.value - both.value, both.value]
        for i, count in enumerate([n - sum(counts), *counts]):
            (code.pointer(out_at, INDEX) + variant * 4 + i).store(count)


def _write_table(table: Pointer, firsts: list[Value], seconds: list[Value]) -> None:
    """Write the sum for each pair of codes. The first code is in the lower bits."""
    for j, second in enumerate(seconds):
        for i, first in enumerate(firsts):
            (table + (4 * j + i) * WIDTH).store(first + second)


def _add_entries(code: Code, total: Pointer, tables: Pointer, offsets: list[Value]) -> None:
    """Add an entry of each table, so many bytes from its start."""
    entries = [
        code.pointer(tables.address + offset + 16 * LINE * i, SINGLE).load(WIDTH)
        for i, offset in enumerate(offsets)
    ]
    total.store(sum(entries[:8], total.load(WIDTH)) + sum(entries[9:], entries[8]))


def _flush(code: Code, sums: Pointer, count: Value, out: Pointer) -> None:
    """Add rows of sums to those in double precision, and clear them."""
    for at in code.range(0, count * WIDTH, WIDTH):
        (out + at).add(row := (sums + at).load(WIDTH))
        (sums + at).store(row.like(0))


@program()
def sum_over_samples(
    code: Code,
    codes_at: Value,
    row_bytes: Value,
    n_variants: Value,
    flips_at: Value,
    fills_at: Value,
    vectors_at: Value,
    out_at: Value,
    scratch_at: Value,
) -> None:
    """For each variant, add up the samples' vectors times their copies of an allele.

    The copies are the zeros among a code's bits, after any `flips`. So a blank has one, and its
    variant's `fill` is added to that. The scratch must be clear.
    """
    tables, vectors = code.pointer(scratch_at, SINGLE), code.pointer(vectors_at, SINGLE)
    sums = tables + 16 * 16 * WIDTH
    listed = code.pointer((sums + TILE * WIDTH).address, INDEX)
    n_words = (row_bytes + 7) >> 3

    def add_word(top: Value, height: Value, word: Value) -> None:
        own = vectors + word * (WORD * WIDTH)
        for pair in code.range(0, WORD // 2):
            ones = [(own + (pair * 2 + i) * WIDTH).load(WIDTH) for i in range(2)]
            _write_table(tables + pair * (16 * WIDTH), *([x + x, x, x, x.like(0)] for x in ones))
        # Words with blanks are listed without a branch, which could not be foreseen.
        end = code.variable()

        def list_blanks(row: Value, blanks: Value) -> None:
            (listed + end.value).store(row)
            (listed + end.value + 1).store(blanks)
            end.add(blanks.differs(0).choose(row.like(2), 0))

        for row in code.range(0, height):
            place = code.pointer(codes_at + (top + row) * row_bytes + word * 8, INDEX)
            (place + 8).prefetch()
            bits = place.load()
            list_blanks(row, bits & (bits >> 1 ^ -1) & _LOW_BITS)
            bits ^= (code.pointer(flips_at, INDEX) + top + row).load()
            offsets = [(bits >> 4 * i & 15) * LINE for i in range(16)]
            _add_entries(code, sums + row * WIDTH, tables, offsets)
        n_rounds = code.variable(WORD)
        for _ in code.range(0, n_rounds):
            count = end.value
            end.set(count.like(0))
            for at in code.range(0, count, 2):
                row, blanks = (listed + at).load(), (listed + at + 1).load()
                fill = (code.pointer(fills_at, SINGLE) + top + row).load()
                sample = own + blanks.lowest_one() * (WIDTH // 2)
                (sums + row * WIDTH).add(sample.load(WIDTH) * fill)
                list_blanks(row, blanks & (blanks - 1))
            n_rounds.set(end.value.differs(0).choose(n_rounds.value, 0))

    for top in code.range(0, n_variants, _VARIANTS):
        height = (n_variants - top).at_most(_VARIANTS)
        for first in code.range(0, n_words, TILE // WORD):
            for word in code.range(first, (first + TILE // WORD).at_most(n_words)):
                add_word(top, height, word)
            _flush(code, sums, height, code.pointer(out_at, DOUBLE) + top * WIDTH)


@program()
def sum_over_variants(
    code: Code,
    codes_at: Value,
    row_bytes: Value,
    n_variants: Value,
    levels_at: Value,
    weights_at: Value,
    out_at: Value,
    scratch_at: Value,
) -> None:
    """For each sample, add up the variants' weights times the levels of its codes.

    The scratch must be clear.
    """
    tables, weights = code.pointer(scratch_at, SINGLE), code.pointer(weights_at, SINGLE)
    sums, entries = tables + 16 * 16 * WIDTH, code.local(_BYTE, 16 * STRIP)
    strip_bytes, last = STRIP // 4, n_variants - 1

    def terms(variant: Value) -> list[Value]:
        own = variant.at_most(last)
        weight = (variant <= last).choose((weights + own * WIDTH).load(WIDTH), 0)
        return [weight * (code.pointer(levels_at, SINGLE) + own * 4 + i).load() for i in range(4)]

    def add_strip(top: Value, at: Value, totals: Pointer) -> None:
        for pair in code.range(0, 16):
            starts = [codes_at + (top + pair * 2 + i).at_most(last) * row_bytes for i in range(2)]
            for start in starts:
                code.pointer(start + at + row_bytes * WORD, INDEX).prefetch()
            first, second = (code.pointer(x + at, INDEX).load(strip_bytes // 8) for x in starts)
            for i in range(4):  # A byte holds an entry's number times 16.
                low, high = ((x >> 2 * i) & 0x0303030303030303 for x in (first, second))
                (entries + pair * STRIP + i * strip_bytes).store(low << 4 | high << 6)
        for byte in code.range(0, strip_bytes):
            for i in range(4):
                own = entries + byte + i * strip_bytes
                offsets = [(own + pair * STRIP).read(INDEX) * (LINE // 16) for pair in range(16)]
                _add_entries(code, totals + (byte * 4 + i) * WIDTH, tables, offsets)

    for first in code.range(0, row_bytes, TILE // 4):
        stop = (first + TILE // 4).at_most(row_bytes)
        for top in code.range(0, n_variants, WORD):
            for pair in code.range(0, 16):
                both = [terms(top + pair * 2 + i) for i in range(2)]
                _write_table(tables + pair * (16 * WIDTH), *both)
            for at in code.range(first, stop, strip_bytes):
                add_strip(top, at, sums + (at - first) * (4 * WIDTH))
        count = ((stop - first) * 4).rounded_up(STRIP)
        _flush(code, sums, count, code.pointer(out_at, DOUBLE) + first * (4 * WIDTH))

"""Products with two-bit calls, which are never unpacked.

Four calls have 256 combinations. Their sums are put in a table, so that one look-up stands for four
multiply-adds of each vector (Arlazarov and others 1970). The eight tables for 32 calls lie in the
second cache, and are still quicker than twice as many look-ups in smaller ones.
"""

from __future__ import annotations

from itertools import product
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
TILE = 4096
"""Samples whose sums are kept in single precision."""
_VARIANTS = 2048
"""That are looked up in the same tables."""
_TABLE = 256 * WIDTH
SCRATCH = (8 * 256 + TILE) * LINE + 16 * (_VARIANTS + 1)
"""Bytes: the tables, a tile's sums, and a list of blanks."""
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


def _write_table(code: Code, table: Pointer, terms: list[list[Value]]) -> None:
    """Write the sum for each byte, from the four terms of each of its calls, the lowest first."""
    lows, highs = (code.local(SINGLE, 16 * WIDTH) for _ in range(2))
    for half, firsts, seconds in ((lows, terms[0], terms[1]), (highs, terms[2], terms[3])):
        for number, (second, first) in enumerate(product(seconds, firsts)):
            (half + number * WIDTH).store(first + second)
    for j in code.range(0, 16):
        high = (highs + j * WIDTH).load(WIDTH)
        for i in range(16):
            (table + (j * 16 + i) * WIDTH).store((lows + i * WIDTH).load(WIDTH) + high)


def _add_entries(total: Pointer, tables: Pointer, numbers: list[Value]) -> None:
    """Add the entry of this number in each table."""
    entries = [(tables + _TABLE * i + x * WIDTH).load(WIDTH) for i, x in enumerate(numbers)]
    total.store(sum(entries[:4], total.load(WIDTH)) + sum(entries[5:], entries[4]))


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
    sums = tables + 8 * _TABLE
    listed = code.pointer((sums + TILE * WIDTH).address, INDEX)
    n_words = (row_bytes + 7) >> 3

    def add_word(top: Value, height: Value, word: Value) -> None:
        own = vectors + word * (WORD * WIDTH)
        for byte in code.range(0, 8):
            ones = [(own + (byte * 4 + i) * WIDTH).load(WIDTH) for i in range(4)]
            _write_table(code, tables + byte * _TABLE, [[x + x, x, x, x.like(0)] for x in ones])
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
            _add_entries(sums + row * WIDTH, tables, [bits >> 8 * i & 255 for i in range(8)])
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
    sums, entries = tables + 8 * _TABLE, code.local(_BYTE, 8 * STRIP)
    strip_bytes, last = STRIP // 4, n_variants - 1

    def terms(variant: Value) -> list[Value]:
        own = variant.at_most(last)
        weight = (variant <= last).choose((weights + own * WIDTH).load(WIDTH), 0)
        return [weight * (code.pointer(levels_at, SINGLE) + own * 4 + i).load() for i in range(4)]

    def add_strip(top: Value, at: Value, totals: Pointer) -> None:
        for table in code.range(0, 8):
            starts = [codes_at + (top + table * 4 + j).at_most(last) * row_bytes for j in range(4)]
            for start in starts:
                code.pointer(start + at + row_bytes * WORD, INDEX).prefetch()
            rows = [code.pointer(start + at, INDEX).load(strip_bytes // 8) for start in starts]
            for i in range(4):  # Four variants' codes for one sample make a byte.
                parts = [(x >> 2 * i & 0x0303030303030303) << 2 * j for j, x in enumerate(rows)]
                (entries + table * STRIP + i * strip_bytes).store(sum(parts[1:], parts[0]))
        for byte in code.range(0, strip_bytes):
            for i in range(4):
                own = entries + byte + i * strip_bytes
                numbers = [(own + table * STRIP).read(INDEX) for table in range(8)]
                _add_entries(totals + (byte * 4 + i) * WIDTH, tables, numbers)

    for first in code.range(0, row_bytes, TILE // 4):
        stop = (first + TILE // 4).at_most(row_bytes)
        for top in code.range(0, n_variants, WORD):
            for table in code.range(0, 8):
                own = [terms(top + table * 4 + j) for j in range(4)]
                _write_table(code, tables + table * _TABLE, own)
            for at in code.range(first, stop, strip_bytes):
                add_strip(top, at, sums + (at - first) * (4 * WIDTH))
        count = ((stop - first) * 4).rounded_up(STRIP)
        _flush(code, sums, count, code.pointer(out_at, DOUBLE) + first * (4 * WIDTH))

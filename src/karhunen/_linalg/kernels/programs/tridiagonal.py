"""The eigenpairs of a symmetric matrix of norm at most one.

LAPACK finds a tridiagonal matrix's eigenpairs one by one, and each step waits for the last. Here
each lane of a vector has an eigenpair of its own.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from karhunen._linalg.kernels.programs.panels import transposed
from karhunen._linalg.kernels.programs.program import DOUBLE, INDEX, program
from karhunen._linalg.kernels.programs.sharing import post

if TYPE_CHECKING:
    from karhunen._linalg.kernels.programs.code import Code, Pointer
    from karhunen._linalg.kernels.programs.values import Value

RUN = 8
"""Steps of a Sturm sequence that cannot leave the range. The diagonal is padded for them."""
_HALVINGS = 62
_NEGLIGIBLE = 2.0**-62
_EXPONENT = 0x7FF << 52
DIAGONAL, BESIDE, FACTORS, _V, _W, _U, _STEP, IMAGES = range(8)
"""The rows of a reduction's bands: its results; the vectors of the last reflection and the next,
and the number of that; and from `IMAGES` on, each thread's part of a product."""


@program()
def sweep(
    code: Code,
    _scratch_at: Value,
    matrix_at: Value,
    size: Value,
    padded: Value,
    bands_at: Value,
    part: Value,
    n_parts: Value,
) -> None:
    """Apply the last reflection to a thread's part of the triangle, and multiply by the next.

    A thread keeps the same rows from step to step, so that they stay in its cache.
    """
    lanes = code.lanes(DOUBLE)
    matrix, bands = code.pointer(matrix_at, DOUBLE), code.pointer(bands_at, DOUBLE)
    v, w, u = (bands + padded * i for i in (_V, _W, _U))
    y, zero = bands + padded * (part + IMAGES), code.number(0, DOUBLE, lanes)
    j = (bands + padded * _STEP).load().as_bits(INDEX)
    for at in code.range(j & -lanes, padded, lanes):
        (y + at).store(zero)
    first, apart = (j + 1) & -lanes, n_parts * lanes
    own = first // apart * apart + part * lanes
    for top in code.range((own < first).choose(own + apart, own), size, apart):
        down = list(zip(*(code.broadcast(x + top, lanes, lanes) for x in (v, w, u)), strict=True))

        def update(
            at: Value, top: Value = top, down: list[tuple[Value, ...]] = down
        ) -> list[Value]:
            along_v, along_w, image = ((x + at).load(lanes) for x in (v, w, y))
            rows = []
            for i, (own_v, own_w, own_u) in enumerate(down):
                place = matrix + (top + i) * padded + at
                place.store(cells := place.load(lanes) - along_w * own_v - along_v * own_w)
                image += cells * own_u
                rows.append(cells)
            (y + at).store(image)
            return rows

        update(top)  # A block on the diagonal is held whole.
        dots = [code.variable(0, DOUBLE, lanes) for _ in range(lanes)]
        for at in code.range(top + lanes, size, lanes):
            normal = (u + at).load(lanes)
            for dot, cells in zip(dots, update(at), strict=True):
                dot.add(cells * normal)
        (y + top).add(sum(transposed([dot.value for dot in dots]), zero))


@program()
def reduce(
    code: Code,
    scratch_at: Value,
    board_at: Value,
    sweeps_at: Value,
    n_parts: Value,
    matrix_at: Value,
    padded: Value,
    first: Value,
    stop: Value,
    bands_at: Value,
) -> None:
    """Some steps of Householder's reduction, with the results where LAPACK's `dsytrd` puts them.

    Each step shares out the calls of `sweep`.
    """
    lanes = code.lanes(DOUBLE)
    matrix, bands = code.pointer(matrix_at, DOUBLE), code.pointer(bands_at, DOUBLE)
    v, w, u, y = (bands + padded * i for i in (_V, _W, _U, IMAGES))
    zero = code.number(0, DOUBLE, lanes)

    def beyond(last: Value, at: Value, vector: Value) -> Value:
        return code.first_lanes(last + 1 - at, DOUBLE, lanes).choose(zero, vector)

    for j in code.range(first, stop):
        row, start, tail = matrix + j * padded, j & -lanes, code.variable(0, DOUBLE, lanes)
        for at in code.range(start, padded, lanes):
            cells = (row + at).load(lanes) - (w + at).load(lanes) * (v + j).load()
            (row + at).store(cells := cells - (v + at).load(lanes) * (w + j).load())
            tail.add(beyond(j + 1, at, cells * cells))
        head, squares = (row + j + 1).load(), tail.value.total()
        length, is_needed = (head * head + squares).root(), squares > _NEGLIGIBLE**4
        beside = is_needed.choose((head < 0).choose(length, length * -1), head)
        factor = is_needed.choose((beside - head) / beside, 0)
        for i, entry in enumerate([(row + j).load(), beside, factor]):
            (bands + padded * i + j).store(entry)
        scale = is_needed.choose(head.like(1) / (head - beside), 0)
        for at in code.range(start, padded, lanes):
            is_head = code.first_lanes(j + 2 - at, DOUBLE, lanes)
            normal = beyond(j, at, is_head.choose(zero + 1, (row + at).load(lanes) * scale))
            for place in (row, u):
                (place + at).store(normal)
            for place in (v, w):
                (place + at).store(beyond(j, at, (place + at).load(lanes)))
        (bands + padded * _STEP).store(j)
        post(code, board_at, sweeps_at, n_parts, scratch_at)
        for part in code.range(1, n_parts):
            for at in code.range(start, padded, lanes):
                (y + at).add((y + padded * part + at).load(lanes))
        overlap = code.variable(0, DOUBLE, lanes)
        for at in code.range(start, padded, lanes):
            overlap.add((y + at).load(lanes) * (u + at).load(lanes))
        along = overlap.value.total() * factor * 0.5
        for at in code.range(start, padded, lanes):
            (v + at).store(normal := (u + at).load(lanes))
            (w + at).store(beyond(j, at, ((y + at).load(lanes) - normal * along) * factor))


@program()
def bisect(
    code: Code,
    _scratch_at: Value,
    bands_at: Value,
    size: Value,
    padded: Value,
    first: Value,
    stop: Value,
    out_at: Value,
) -> None:
    """Find eigenvalues by their rank from the largest, by counting changes of sign (Sturm)."""
    lanes = code.instructions.group * code.lanes(DOUBLE)
    diagonal, out = code.pointer(bands_at, DOUBLE), code.pointer(out_at, DOUBLE)

    def count_below(level: Value) -> Value:
        minor, earlier = code.variable(1, DOUBLE, lanes), code.variable(0, DOUBLE, lanes)
        count = code.variable(0, INDEX, lanes)
        for top in code.range(0, size, RUN):
            for row in (top + i for i in range(RUN)):
                beside = (diagonal + (padded + row - 1)).load()
                coupling = earlier.value * (beside * beside + _NEGLIGIBLE**2)
                earlier.set(minor.value)
                minor.set((level.like((diagonal + row).load()) - level) * minor.value - coupling)
                count.add((minor.value.as_bits(INDEX) ^ earlier.value.as_bits(INDEX)) >> 63)
            exponent = abs(minor.value).at_least(abs(earlier.value)).as_bits(INDEX) & _EXPONENT
            scale = (exponent.like(2046 << 52) - exponent).as_bits(DOUBLE)
            for each in (minor, earlier):
                each.set(each.value * scale)
        return count.value

    for group in code.range(first, stop, lanes):
        offsets = code.numbers(list(range(lanes)), INDEX)
        n_smaller = offsets.like(size - 1 - group) - offsets
        low, high = code.variable(-1.5, DOUBLE, lanes), code.variable(1.5, DOUBLE, lanes)
        for _ in code.range(0, _HALVINGS):
            middle = (low.value + high.value) * 0.5
            is_above = count_below(middle) > n_smaller
            low.set(is_above.choose(low.value, middle))
            high.set(is_above.choose(middle, high.value))
        (out + group).store((low.value + high.value) * 0.5)


@program()
def eigenvectors(
    code: Code,
    scratch_at: Value,
    matrix_at: Value,
    row_length: Value,
    bands_at: Value,
    padded: Value,
    steps: Value,
    size: Value,
    first: Value,
    stop: Value,
    values_at: Value,
    residuals_at: Value,
    out_at: Value,
) -> None:
    """Write some unit eigenvectors as rows, and the norms of their residuals.

    Each comes from a twisted factorisation (Parlett and Dhillon 1997) of the rows that have been
    reduced, and is then reflected back, if there is a matrix.
    """
    lanes = code.instructions.group * code.lanes(DOUBLE)
    columns, diagonal = code.pointer(scratch_at, DOUBLE), code.pointer(bands_at, DOUBLE)
    for group in code.range(first, stop, lanes):
        values = (code.pointer(values_at, DOUBLE) + group).load(lanes)
        residuals = _twist(code, diagonal, padded, steps, size, values, columns)
        (code.pointer(residuals_at, DOUBLE) + group).store(residuals)
        with code.when(matrix_at.differs(0)):
            normals, factors = code.pointer(matrix_at, DOUBLE), diagonal + padded * FACTORS
            _reflect_back(code, normals, row_length, factors, steps, size, columns)
        for lane in code.range(0, (stop - group).at_most(lanes)):
            row = code.pointer(out_at, DOUBLE) + (group + lane) * size
            for i in code.range(0, size):
                (row + i).store((columns + i * lanes + lane).load())


def _twist(
    code: Code,
    diagonal: Pointer,
    padded: Value,
    steps: Value,
    size: Value,
    values: Value,
    out: Pointer,
) -> Value:
    """Write the tridiagonal matrix's eigenvectors as columns, and return their residuals' norms.

    Twice as much again is needed after `out`.
    """
    lanes = code.instructions.group * code.lanes(DOUBLE)
    beside, downward, upward = diagonal + padded, out + size * lanes, out + size * (2 * lanes)

    def at(place: Pointer, row: Value) -> Value:
        return (place + row * lanes).load(lanes)

    def eliminate(row: Value, carried: Value, link: Value, ratios: Pointer) -> Value:
        pivot = values.like((diagonal + row).load()) - values + carried
        ratio = pivot.like(link * -1) / (abs(pivot) > _NEGLIGIBLE**2).choose(pivot, _NEGLIGIBLE**2)
        (ratios + row * lanes).store(ratio)
        return ratio * link

    carried = code.variable(0, DOUBLE, lanes)
    for row in code.range(0, steps):
        (out + row * lanes).store(carried.value)
        carried.set(eliminate(row, carried.value, (beside + row).load(), upward))
    carried, least = code.variable(0, DOUBLE, lanes), code.variable(1e300, DOUBLE, lanes)
    twist = code.variable(0, INDEX, lanes)
    for row in (steps - 1 - i for i in code.range(0, steps)):
        gamma = abs(values.like((diagonal + row).load()) - values + at(out, row) + carried.value)
        twist.set((gamma < least.value).choose(twist.value.like(row), twist.value))
        least.set(gamma.at_most(least.value))
        carried.set(eliminate(row, carried.value, (beside + (row - 1)).load(), downward))
    entry, squares = code.variable(0, DOUBLE, lanes), code.variable(0, DOUBLE, lanes)
    for row in (steps - 1 - i for i in code.range(0, steps)):
        entry.set(twist.value.equals(row).choose(values.like(1), entry.value * at(upward, row)))
        (out + row * lanes).store(entry.value)
    for row in code.range(0, steps):
        entry.set((twist.value < row).choose(entry.value * at(downward, row), at(out, row)))
        (out + row * lanes).store(entry.value)
        squares.add(entry.value * entry.value)
    shrink = values.like(1) / squares.value.root()
    leak = abs(entry.value * (beside + (steps - 1)).load())
    for row in code.range(0, steps):
        entries = at(out, row) * shrink  # Entries near underflow would slow the products.
        (out + row * lanes).store((abs(entries) < _NEGLIGIBLE**2).choose(entries.like(0), entries))
    for row in code.range(steps, size):
        (out + row * lanes).store(values.like(0))
    return (least.value + leak) * shrink


def _reflect_back(
    code: Code,
    matrix: Pointer,
    row_length: Value,
    factors: Pointer,
    steps: Value,
    size: Value,
    out: Pointer,
) -> None:
    """One sweep of the columns both applies reflection j and multiplies by the one before it."""
    lanes = code.instructions.group * code.lanes(DOUBLE)

    def at(place: Pointer, row: Value) -> Value:
        return (place + row * lanes).load(lanes)

    overlap = code.variable(0, DOUBLE, lanes)
    for j in (steps - 2 - i for i in code.range(0, steps - 1)):
        normal = matrix + j * row_length
        following = matrix + (j - 1).at_least(0) * row_length
        along = (overlap.value + at(out, j + 1)) * (factors + j).load()
        (out + (j + 1) * lanes).store(head := at(out, j + 1) - along)
        overlap.set(head * (following + j + 1).load())
        for row in code.range(j + 2, size):
            (out + row * lanes).store(entries := at(out, row) - along * (normal + row).load())
            overlap.add(entries * (following + row).load())

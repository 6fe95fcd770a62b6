"""The eigenpairs of a symmetric matrix of norm at most one.

LAPACK finds a tridiagonal matrix's eigenpairs one by one, and each step waits for the last. Here
each lane of a vector has an eigenpair of its own.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from karhunen._linalg.kernels.programs.panels import transposed
from karhunen._linalg.kernels.programs.program import DOUBLE, INDEX, program

if TYPE_CHECKING:
    from karhunen._linalg.kernels.programs.code import Code, Pointer
    from karhunen._linalg.kernels.programs.values import Value

VECTORS = 4
"""In a group of eigenpairs: so many hide the wait for each result."""
RUN = 8
"""Steps of a Sturm sequence that cannot leave the range. The diagonal is padded for them."""
_HALVINGS = 62
_NEGLIGIBLE = 2.0**-62
_EXPONENT = 0x7FF << 52


@program()
def reduce(
    code: Code,
    matrix_at: Value,
    size: Value,
    padded: Value,
    first: Value,
    stop: Value,
    bands_at: Value,
) -> None:
    """Some steps of Householder's reduction, with the results where LAPACK's `dsytrd` puts them.

    One sweep both applies a reflection and multiplies by the next. `bands` has seven rows: the
    diagonal, the one beside it, the reflections' factors, and what one step leaves for the next.
    """
    lanes = code.lanes(DOUBLE)
    matrix, bands = code.pointer(matrix_at, DOUBLE), code.pointer(bands_at, DOUBLE)
    v, w, u, y = (bands + padded * i for i in range(3, 7))
    zero = code.number(0, DOUBLE, lanes)

    def beyond(last: Value, at: Value, vector: Value) -> Value:
        return code.first_lanes(last + 1 - at, DOUBLE, lanes).choose(zero, vector)

    def updated(row: Value, at: Value) -> Value:
        cells = (matrix + row * padded + at).load(lanes)
        cells -= (w + at).load(lanes) * (v + row).load()
        return cells - (v + at).load(lanes) * (w + row).load()

    def sweep(top: Value, at: Value) -> list[Value]:
        rows, image = [updated(top + i, at) for i in range(lanes)], (y + at).load(lanes)
        for i, cells in enumerate(rows):
            image += cells * (u + top + i).load()
        for i, cells in enumerate(rows):
            (matrix + (top + i) * padded + at).store(cells)
        (y + at).store(image)
        return rows

    for j in code.range(first, stop):
        row, start, tail = matrix + j * padded, j & -lanes, code.variable(0, DOUBLE, lanes)
        for at in code.range(start, padded, lanes):
            (row + at).store(cells := updated(j, at))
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
            for place, entry in ((row, normal), (u, normal), (y, zero)):
                (place + at).store(entry)
            for place in (v, w):
                (place + at).store(beyond(j, at, (place + at).load(lanes)))
        for top in code.range((j + 1) & -lanes, size, lanes):
            sweep(top, top)  # A block on the diagonal is held whole.
            dots = [code.variable(0, DOUBLE, lanes) for _ in range(lanes)]
            for at in code.range(top + lanes, size, lanes):
                normal = (u + at).load(lanes)
                for dot, cells in zip(dots, sweep(top, at), strict=True):
                    dot.add(cells * normal)
            (y + top).add(sum(transposed([dot.value for dot in dots]), zero))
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
    bands_at: Value,
    size: Value,
    padded: Value,
    first: Value,
    stop: Value,
    out_at: Value,
) -> None:
    """Find eigenvalues by their rank from the largest, by counting changes of sign (Sturm)."""
    lanes = VECTORS * code.lanes(DOUBLE)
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
    matrix_at: Value,
    row_length: Value,
    bands_at: Value,
    padded: Value,
    steps: Value,
    size: Value,
    values_at: Value,
    out_at: Value,
    scratch_at: Value,
) -> None:
    """Write a group's unit eigenvectors as columns, and after them the norms of their residuals.

    Each comes from a twisted factorisation (Parlett and Dhillon 1997) of the rows that have been
    reduced, and is then reflected back, if there is a matrix.
    """
    lanes = VECTORS * code.lanes(DOUBLE)
    matrix, diagonal = code.pointer(matrix_at, DOUBLE), code.pointer(bands_at, DOUBLE)
    out, downward = code.pointer(out_at, DOUBLE), code.pointer(scratch_at, DOUBLE)
    beside, factors, upward = diagonal + padded, diagonal + padded * 2, downward + size * lanes
    values = code.pointer(values_at, DOUBLE).load(lanes)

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
    (out + size * lanes).store((least.value + leak) * shrink)
    for row in code.range(0, steps):
        entries = at(out, row) * shrink  # Entries near underflow would slow the products.
        (out + row * lanes).store((abs(entries) < _NEGLIGIBLE**2).choose(entries.like(0), entries))
    for row in code.range(steps, size):
        (out + row * lanes).store(values.like(0))

    # One sweep both applies reflection j and multiplies by the one before it.
    overlap = code.variable(0, DOUBLE, lanes)
    for j in (steps - 2 - i for i in code.range(0, matrix_at.differs(0).choose(steps - 1, 0))):
        normal = matrix + j * row_length
        following = matrix + (j - 1).at_least(0) * row_length
        along = (overlap.value + at(out, j + 1)) * (factors + j).load()
        (out + (j + 1) * lanes).store(head := at(out, j + 1) - along)
        overlap.set(head * (following + j + 1).load())
        for row in code.range(j + 2, size):
            (out + row * lanes).store(entries := at(out, row) - along * (normal + row).load())
            overlap.add(entries * (following + row).load())

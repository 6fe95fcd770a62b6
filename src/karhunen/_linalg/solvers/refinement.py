"""The weakest eigenvalues, which the scatter matrix cannot resolve, from one more look at the rows.

The rows are projected on the weak eigenvectors alone. Those lean a little towards the strong ones,
and the Schur complement takes that off. Nothing large is then subtracted from anything small.
"""

from dataclasses import replace
from functools import partial
from operator import add

import numpy as np

from karhunen._linalg.basics.axes import random_extension
from karhunen._linalg.basics.eigenproblem import Request, Spectrum, leading, product_error
from karhunen._linalg.basics.tiles import rescale_tile, root_weights, tile_rows, tiles
from karhunen._linalg.solvers.eigen import eigenpairs
from karhunen._linalg.solvers.operator import Operator
from karhunen._linalg.summaries.scatter_root import ScatterRoot
from karhunen._sources.arrays import Array, Centre, double, epsilon, reciprocal
from karhunen._sources.source import Block

_MARGIN = 1.5
"""A strong eigenvalue is this much more accurate than asked, which leaves room for the weak."""
_UNSHIFTED = 400
"""Means may be taken off after the product, if their square is within so many of λ₁."""
_FEW = 8
"""After single precision, refining more than one eigenvalue in so many costs a whole new pass."""


def refine_weakest(
    rough: Spectrum, operator: Operator, request: Request
) -> tuple[Spectrum, ScatterRoot] | None:
    """Return the spectrum with its weak end found again, and a summary that is as accurate.

    Return None if another route is better.
    """
    moments, gain, varies = operator.moments, operator.summary_gain, operator.gain > 0
    size, wide = int(np.count_nonzero(varies)), double(operator.precision)
    n_strong = leading(_MARGIN * rough.errors <= request.tolerance * rough.values)
    is_cheap = operator.precision == wide or _FEW * (size - n_strong) <= size
    # A column of weight zero would be missing from the summary.
    if not (
        is_cheap and 0 < n_strong < len(rough.values) <= size == np.count_nonzero(moments.squares)
    ):
        return None
    strong, weak = rough.first(n_strong), rough.vectors[n_strong:]
    if len(rough.values) < len(gain):  # Any basis will do for what the strong ones leave.
        weak, rng = np.zeros((size - n_strong, len(gain)), wide), np.random.default_rng(0)
        strong = replace(strong, vectors=strong.vectors * varies)
        weak[:, varies] = random_extension(strong.vectors[:, varies], len(weak), rng)
    centre, scaled = moments.centre.rounded(wide), (weak * operator.gain).conj().T
    level = operator.squared_norm_of(centre.origin)
    if level + operator.total <= _UNSHIFTED * strong.values[0]:
        centre = centre.rebased(0 * centre.origin)
    else:
        level = 0.0
    products = operator.source.reduce(partial(_products, vectors=scaled, centre=centre), add)
    image, inner = products[: len(gain)] * operator.gain[:, None], products[len(gain) :]

    couplings = strong.vectors @ image
    # To first order, each weak vector holds this much of each strong one.
    leans = couplings / strong.values[:, None]
    taken = couplings.conj().T @ leans
    small = eigenpairs(inner - taken, len(weak))
    looseness = float(np.max(strong.errors / strong.values))
    coupled_variance = float(taken.trace().real)
    eps = epsilon(wide)
    first, last = strong.values[[0, -1]]
    weak_total = float(inner.trace().real)
    noise = eps * max(5 * first**0.5, (operator.total + level) ** 0.5 / 2)
    block_error = product_error(4 * eps, weak_total, weak_total) + coupled_variance * looseness
    # The summary may yet be standardised, so it must resolve the tiniest column too.
    if block_error > request.tolerance * np.min((moments.squares * gain * gain)[varies]):
        return None
    errors = noise * (2 * np.sqrt(small.values) + noise) + block_error
    # The complement is that for an eigenvalue of zero, and is less exact near the strong ones.
    nearness = small.values / np.maximum(last - small.values, eps * last)
    errors += np.minimum(coupled_variance * nearness, np.linalg.norm(couplings))

    values = np.concatenate([strong.values, small.values])
    vectors = np.concatenate([strong.vectors + leans @ weak, small.vectors @ weak])
    root = np.sqrt(values)[:, None] * vectors * reciprocal(gain)
    vectors[n_strong:] -= small.vectors @ leans.conj().T @ strong.vectors
    spectrum = Spectrum(values, vectors, np.concatenate([strong.errors, errors]), passes=1)
    if np.any(np.diff(values[n_strong - 1 :]) > 0):
        order = np.argsort(-values, kind="stable")
        spectrum = Spectrum(values[order], vectors[order], spectrum.errors[order], passes=1)
    columns = replace(moments, scatter=moments.squares.copy())
    summary = ScatterRoot(columns, root, np.zeros(len(gain)), request.relative_error(spectrum))
    return replace(spectrum, rest=0.0).first(request.kept(spectrum.values)), summary


def _products(block: Block, vectors: Array, centre: Centre) -> Array:
    """Return ZᴴY above YᴴY, where Z is the centred and weighted block, and Y = Z @ vectors."""
    device, (p, count), dtype = block.device, vectors.shape, vectors.dtype
    placed, constant = device.put(vectors), device.put(centre.offset @ vectors)
    total, sums = device.zeros((p + count, count), dtype), device.zeros((count,), dtype)
    origin = centre.origin if centre.origin.any() else None
    for rows, tile in tiles(block, origin, dtype, tile_rows(p, dtype, min(count, 256))):
        roots = root_weights(block, rows, dtype)
        scores = rescale_tile(tile @ placed - constant, roots, None)
        total[p:, :] += device.conj(scores).T @ scores
        total[:p, :] += device.conj(tile).T @ (scores := rescale_tile(scores, roots, None))
        sums += device.xp.sum(scores, axis=0)
    products = device.get(total)
    products[:p] -= np.outer(centre.offset.conj(), device.get(sums))
    return products

"""How much of a search for nearest neighbours survives a reduction."""

from dataclasses import dataclass, field

import numpy as np

from karhunen._sources.arrays import Array, reciprocal
from karhunen._sources.source import Block

NEIGHBOURS = 10
_MOST_ROWS, _MOST_CELLS, _QUERIES = 10_000, 2**23, 300


@dataclass
class Sample:
    """Rows drawn at random as their blocks pass, with their scores."""

    n_rows: int
    n_columns: int
    rows: list[Array] = field(default_factory=list)
    scores: list[Array] = field(default_factory=list)
    seen: int = 0

    def __post_init__(self) -> None:
        self.size = min(self.n_rows, _MOST_ROWS, _MOST_CELLS // self.n_columns)
        self.chosen = np.sort(
            np.random.default_rng(0).choice(self.n_rows, self.size, replace=False)
        )

    def add(self, block: Block, scores: Array) -> None:
        ends = self.chosen.searchsorted([self.seen, self.seen + len(scores)])
        own = self.chosen[slice(*ends)] - self.seen
        self.rows.append(Block(block.values[own]).dense())
        self.scores.append(scores[own])
        self.seen += len(scores)

    def survival(self, by_cosine: bool) -> dict[int, float]:
        """Return the share of neighbours kept by all the components, and by a half, and so on."""
        if self.size < 10 * NEIGHBOURS or not self.rows or self.rows[0].dtype.kind == "c":
            return {}
        rows, scores = np.concatenate(self.rows), np.concatenate(self.scores)
        if not np.isfinite(rows).all():
            return {}
        truth, k = _nearest(rows, by_cosine), scores.shape[1]
        return {
            count: float(
                np.mean(
                    np.any(_nearest(scores[:, :count], by_cosine)[..., None] == truth[:, None], 2)
                )
            )
            for count in dict.fromkeys(max(k >> halvings, 1) for halvings in range(4))
        }


def _nearest(rows: Array, by_cosine: bool) -> Array:
    rows = rows.astype(float)
    if by_cosine:
        rows *= reciprocal(np.linalg.norm(rows, axis=1))[:, None]
    rows -= rows.mean(axis=0)
    queries = np.arange(0, len(rows), max(len(rows) // _QUERIES, 1))
    distances = np.einsum("ij,ij->i", rows, rows) - 2 * rows[queries] @ rows.T
    distances[np.arange(len(queries)), queries] = np.inf
    return np.argpartition(distances, NEIGHBOURS, axis=1)[:, :NEIGHBOURS]

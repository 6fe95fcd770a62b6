"""The manifolds, by the names that users give them."""

from karhunen._models.nonlinear.geodesic.geometry import Manifold
from karhunen._models.nonlinear.geodesic.matrices import PositiveDefinite, Rotations
from karhunen._models.nonlinear.geodesic.spheres import Shapes, Sphere

MANIFOLDS: dict[str, Manifold] = {
    "sphere": Sphere(),
    "rotation": Rotations(),
    "spd": PositiveDefinite(),
    "shape": Shapes(),
}

import json

import numpy as np
import pandas as pd
import pytest
from scipy import linalg
from scipy.spatial.transform import Rotation

import karhunen as kh
from karhunen._cli.main import main
from karhunen.errors import AccuracyWarning, DataError, ParameterError

RNG = np.random.default_rng(0)
T = np.array([-0.6, -0.3, 0.1, 0.2, 0.6])
KITE = np.array([[0.0, 0], [3, 1], [4, 4], [0, 2]])


def unit(rows):
    return rows / np.linalg.norm(rows, axis=-1, keepdims=True)


def turns(count, d, size):
    skew = RNG.normal(0, size, (count, d, d))
    return linalg.expm(skew - skew.mT)


def moved(shapes):
    n, _, d = shapes.shape
    return shapes @ turns(n, d, 2) * RNG.uniform(1, 9, (n, 1, 1)) + RNG.normal(0, 50, (n, 1, d))


def preshape(landmarks):
    z = landmarks @ [1, 1j]
    return unit(z - z.mean())


def along_sphere():
    a, b = np.linalg.qr(RNG.normal(size=(5, 2)))[0].T
    return np.outer(np.cos(T), a) + np.outer(np.sin(T), b)


def along_matrices():
    root, direction = RNG.normal(size=(3, 3)), np.diag(unit(np.array([1.0, -2, 0.5])))
    return root @ linalg.expm(T[:, None, None] * direction) @ root.T


def along_shapes():
    a, b = preshape(KITE), preshape(RNG.normal(size=(4, 2)))
    z = np.outer(np.cos(T), a) + np.outer(np.sin(T), unit(b - a * np.vdot(a, b)))
    return moved(np.stack([z.real, z.imag], axis=-1))


GEODESICS = {
    "sphere": along_sphere(),
    "rotation": turns(1, 3, 1) @ Rotation.from_rotvec(np.outer(T, [0.6, 0, 0.8])).as_matrix(),
    "spd": along_matrices(),
    "shape": along_shapes(),
}
ROOTS = RNG.normal(size=(40, 3, 5))
CLOUDS = {
    "sphere": unit(RNG.normal([2, 1, 1, 0], 0.7, (40, 4))),
    "rotation": turns(1, 4, 1) @ turns(40, 4, 0.2),
    "spd": ROOTS @ ROOTS.mT,
    "shape": moved(RNG.normal(KITE, 0.4, (40, 4, 2))),
}
DISTANCES = {
    "sphere": lambda a, b: np.arccos(a @ b),
    "rotation": lambda a, b: np.linalg.norm(np.angle(np.linalg.eigvals(a.T @ b))) / 2**0.5,
    "spd": lambda a, b: np.linalg.norm(np.log(linalg.eigvalsh(a, b))),
    "shape": lambda a, b: np.arccos(min(abs(np.vdot(preshape(a), preshape(b))), 1)),
}


@pytest.mark.parametrize("name", GEODESICS)
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_one_geodesic_gives_one_component(name, dtype):
    model = kh.PGA()
    scores = model.fit_transform(GEODESICS[name].astype(dtype))
    assert (model.manifold_, scores.shape, scores.dtype) == (name, (5, 1), dtype)
    np.testing.assert_allclose(
        scores[:, 0] * np.sign(scores[-1]), T, 0, 1e3 * np.finfo(dtype).eps ** 0.8
    )
    assert model.explained_variance_ratio_ == pytest.approx([1])


@pytest.mark.parametrize("name", GEODESICS)
def test_axes_without_variance_are_still_tangent(name):
    model = kh.PGA(3).fit(GEODESICS[name])
    assert model.explained_variance_[1:].tolist() == [0, 0]
    scores = 0.3 * np.eye(3)
    np.testing.assert_allclose(model.transform(model.inverse_transform(scores)), scores, atol=1e-9)


@pytest.mark.parametrize(("name", "k"), [("sphere", 3), ("rotation", 6), ("spd", 6), ("shape", 4)])
def test_scores_are_distances_from_the_point_of_least_squares(name, k):
    points, distance, model = CLOUDS[name], DISTANCES[name], kh.PGA()
    scores = model.fit_transform(points)
    distances = [distance(model.mean_, point) for point in points]
    assert scores.shape == (40, k)
    np.testing.assert_allclose(np.linalg.norm(scores, axis=1), distances)
    np.testing.assert_allclose(np.cov(scores.T), np.diag(model.explained_variance_), atol=1e-9)
    for other in model.inverse_transform(1e-4 * np.r_[np.eye(k), -np.eye(k)]):
        assert sum(distance(other, point) ** 2 for point in points) > np.sum(np.square(distances))
    back = model.inverse_transform(scores)
    if name == "shape":
        assert max(map(distance, back, points)) < 1e-7
    else:
        np.testing.assert_allclose(back, points, atol=1e-9)


@pytest.mark.parametrize("name", CLOUDS)
def test_weights_are_repeats_and_points_may_be_flat(name):
    points, weights = CLOUDS[name], np.arange(40) % 3
    weighted = kh.analyze(points, kh.PGA(0.8), weights=weights).rows.coordinates
    flat = points.reshape(40, -1)
    model = kh.PGA(0.8, manifold=name, n_dimensions=2).fit(flat.repeat(weights, axis=0))
    np.testing.assert_allclose(model.transform(flat), weighted, atol=1e-8)


def test_the_mean_of_two_matrices_is_geometric_however_far_apart():
    a, b = np.diag([1e3, 1e-3]), turns(1, 2, 1)[0]
    b = b @ a @ b.T
    expected = (a + b) / np.sqrt(np.linalg.det(a + b))  # As both determinants are one.
    np.testing.assert_allclose(kh.PGA(tol=1e-9).fit([a, b]).mean_, expected, 1e-7)


def test_matrices_do_not_depend_on_units_nor_shapes_on_their_pose():
    units, shapes = (
        np.outer(*[[1e-8, 1, 1e8]] * 2),
        RNG.normal(RNG.normal(size=(6, 3)), 0.1, (20, 6, 3)),
    )
    for points, changed in ((CLOUDS["spd"], CLOUDS["spd"] * units), (shapes, moved(shapes))):
        before, after = kh.PGA().fit_transform(points), kh.PGA().fit_transform(changed)
        np.testing.assert_allclose(np.abs(after), np.abs(before), atol=1e-7)
    assert before.shape[1] == 6 * 3 - 7


def test_rotations_in_space_give_rotation_vectors_up_to_a_half_turn():
    model = kh.PGA(3).fit(
        Rotation.from_rotvec(np.r_[np.eye(3), -np.eye(3)] * [3, 2, 1] / 9).as_matrix()
    )
    vector = unit(np.array([1.0, -2, 3])) * (np.pi - 1e-3)
    scores = model.transform(Rotation.from_rotvec([vector]).as_matrix())
    np.testing.assert_allclose(scores[0], vector, 1e-7)


@pytest.mark.parametrize(
    ("name", "spoil", "fault"),
    [
        ("sphere", lambda x: 1.01 * x, "length is not 1"),
        ("rotation", lambda x: 1.01 * x, "not orthonormal"),
        ("rotation", lambda x: x * [1, 1, 1, -1], "reflection"),
        ("spd", lambda x: np.triu(x), "not symmetric"),
        ("spd", lambda x: -x, "zero or negative"),
        ("spd", lambda x: np.ones_like(x), "zero or negative"),
        ("shape", lambda x: np.ones_like(x), "coincide"),
    ],
)
def test_points_off_the_manifold_are_named(name, spoil, fault):
    points, model = CLOUDS[name].copy(), kh.PGA().fit(CLOUDS[name].round(4))
    points[[3, 17]] = spoil(points[[3, 17]])
    for run in (model.fit, model.transform):
        with pytest.raises(DataError, match=f"points 3 and 17. In each, .*{fault}"):
            run(points)


@pytest.mark.parametrize(
    ("options", "points", "message"),
    [
        ({}, [[1, 0], [1, 0], [-1, 0]], "opposite the mean.*point 2"),
        ({}, [np.eye(2), np.eye(2), -np.eye(2)], "opposite the mean.*point 2"),
        ({}, ROOTS[:, :, :3], "neither rotations nor symmetric"),
        ({}, [np.eye(2), np.eye(3)], r"Point 1 has the shape \(3, 3\)"),
        ({}, pd.DataFrame([[1, 0], [2, 0]], ["a", "b"]), 'point "b"'),
        ({}, [[1, 0], [np.nan, 0]], "Row 1, column 0.*NaN"),
        ({}, np.ones((4, 2, 2, 2)), "not a series of vectors or matrices"),
        ({"manifold": "shape"}, np.ones((4, 8)), "n_dimensions"),
        ({"manifold": "spd"}, np.ones((4, 8)), "does not suit"),
        ({"manifold": "sphere"}, ROOTS, "does not suit"),
        ({"manifold": "torus"}, ROOTS, "'sphere'"),
        ({"n_components": 4}, CLOUDS["sphere"], "more than the 3 dimensions"),
    ],
)
def test_bad_input(options, points, message):
    with pytest.raises((DataError, ParameterError), match=message):
        kh.PGA(**options).fit(points)


def test_bad_new_points_and_roles():
    model = kh.PGA().fit(CLOUDS["shape"])
    with pytest.raises(DataError, match=r"model's have \(4, 2\)"):
        model.transform(CLOUDS["shape"].mT)
    with pytest.raises(DataError, match="no points"):
        model.transform(CLOUDS["shape"][:0])
    with pytest.raises(ParameterError, match="no y"):
        kh.analyze(CLOUDS["shape"], model, y=np.ones(40))


def test_doubtful_means_come_with_a_warning():
    with pytest.warns(AccuracyWarning, match=r"in 1 iterations.*length \d\.\de-"):
        kh.PGA(max_iter=1).fit(CLOUDS["spd"])
    with pytest.warns(AccuracyWarning, match="all over the manifold"):
        kh.PGA().fit(unit(np.random.default_rng(0).normal(size=(500, 3))))


def test_a_table_keeps_its_constant_columns_and_groups(tmp_path, capsys):
    table = pd.DataFrame({"east": np.cos(T), "north": np.sin(T), "up": 0.0, "site": list("aabbb")})
    result = kh.analyze(table, kh.PGA(), supplementary_rows=[2])
    assert list(result.tables["frechet_mean"].index) == ["east", "north", "up"]
    assert abs(result.supplementary_rows.coordinates.iloc[0, 0]) == pytest.approx(0.125)
    assert "site=a" in result.categories.coordinates.index
    pd.DataFrame(CLOUDS["shape"].reshape(40, 8)).add_prefix("c").to_csv(
        tmp_path / "a.csv", index=False
    )
    np.savez(tmp_path / "a.npz", CLOUDS["shape"])
    expected = kh.PGA().fit(CLOUDS["shape"]).explained_variance_
    for file, flags in (("a.csv", ["--dimensions", "2"]), ("a.npz", [])):
        assert main(["pga", str(tmp_path / file), *flags, "--json"]) == 0
        assert json.loads(capsys.readouterr().out)["eigenvalues"] == pytest.approx(expected)
    assert main(["pga", str(tmp_path / "a.npz"), "--transpose"]) != 0
    assert "is for tables" in capsys.readouterr().err


def test_columns_that_would_make_the_wrong_landmarks_are_refused():
    shapes = np.random.default_rng(1).normal(np.eye(4, 3), 0.1, (12, 4, 3))
    table = pd.DataFrame(shapes.reshape(12, 12), columns=[f"{c}{i}" for i in "1234" for c in "xyz"])
    found = kh.PGA(n_dimensions=3).fit(table).explained_variance_
    assert found == pytest.approx(kh.PGA().fit(shapes).explained_variance_)
    with pytest.raises(DataError, match="neighbours are not one landmark"):
        kh.PGA(n_dimensions=3).fit(table[sorted(table)])
    with pytest.raises(DataError, match="3 coordinates for each landmark, not 2"):
        kh.PGA(n_dimensions=2).fit(table)


def test_an_archive_may_hold_names_beside_its_points(tmp_path, capsys):
    shapes = np.random.default_rng(1).normal(KITE, 0.1, (6, 4, 2))
    np.savez(tmp_path / "a.npz", names=list("abcdef"), shapes=shapes)
    assert main(["pga", str(tmp_path / "a.npz"), "--json"]) == 0
    printed = capsys.readouterr()
    expected = kh.PGA().fit(shapes).explained_variance_
    assert json.loads(printed.out)["eigenvalues"] == pytest.approx(expected)
    assert 'Set aside: "names"' in printed.err
    np.savez(tmp_path / "a.npz", before=shapes, after=shapes)
    assert main(["pga", str(tmp_path / "a.npz")]) == 1
    assert "Save the one to analyse alone" in " ".join(capsys.readouterr().err.split())

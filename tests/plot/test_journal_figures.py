"""Shapes, palettes, and the figures that a command writes for a journal."""

import re
from pathlib import Path
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pandas as pd
import pytest
from drawn import assert_tidy, axes, lab, names, noise
from matplotlib.colors import to_hex
from PIL import Image

import karhunen as kh
from karhunen import plot
from karhunen._drawing.colouring import SAFE
from karhunen.errors import ParameterError
from karhunen.plot import _journal
from karhunen.plot._gallery import Steering, gallery


@pytest.fixture(scope="module")
def table():
    return noise(60, 4).assign(
        site=np.resize(["north", "south"], 60), diet=np.resize(list("abc"), 60)
    )


@pytest.fixture(scope="module")
def result(table):
    return kh.analyze(table, kh.PCA(2, scale=True))


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_colour_and_shape_each_follow_their_own_groups(result, table):
    ax = plot.scores(
        result, color="site", shape="diet", palette={"north": "r", "south": "b"}, ax=axes()
    )
    colours, shapes = {}, {}
    for drawn in (each for each in ax.collections if hasattr(each, "_sizes")):
        rows = table[result.rows.coordinates["PC1"].isin(drawn.get_offsets()[:, 0].data)]
        [(site, diet)] = set(zip(rows["site"], rows["diet"], strict=True))
        colours.setdefault(site, set()).add(to_hex(drawn.get_facecolor()[0]))
        shapes.setdefault(drawn.get_paths()[0].vertices.tobytes(), set()).add(diet)
    assert colours == {"north": {"#ff0000"}, "south": {"#0000ff"}}
    assert sorted(map(list, shapes.values())) == [["a"], ["b"], ["c"]]
    assert legend(ax) == ["north", "south", "diet", "a", "b", "c"]
    assert_tidy(ax)
    assert legend(plot.biplot(result, color="site", shape="site", ax=axes())) == ["north", "south"]


@pytest.mark.parametrize("name", SAFE)
def test_safe_palettes_stay_apart_without_red_or_green_cones(name):
    """By the matrices of Machado, Oliveira and Fernandes (2009), on linear RGB."""
    protan = [[0.152, 1.053, -0.205], [0.115, 0.786, 0.099], [-0.004, -0.048, 1.052]]
    deutan = [[0.367, 0.861, -0.228], [0.280, 0.673, 0.047], [-0.012, 0.043, 0.969]]
    linear = matplotlib.colors.to_rgba_array(SAFE[name].of(range(4)))[:, :3] ** 2.2
    for eye in (protan, deutan):
        seen = np.clip(linear @ np.transpose(eye), 0, 1) ** (1 / 2.2)
        assert np.linalg.norm(seen[:, None] - seen, axis=2)[np.triu_indices(4, 1)].min() > 0.1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"palette": "okabe"}, 'Choose among "okabe-ito"'),
        ({"palette": ["red", "rde"]}, "a list of colours"),
        ({"color": "site", "palette": {"north": "red"}}, 'no colour for "south"'),
        ({"shape": "deit"}, 'Did you mean "diet"'),
        ({"shape": np.linspace(0, 1, 60)}, "60 different numbers"),
    ],
)
def test_mistakes_are_named(result, arguments, message):
    with pytest.raises(ParameterError, match=message):
        plot.scores(result, ax=axes(), **arguments)


def test_names_that_differ_only_in_the_middle_stay_apart():
    columns = [f"{'a' * 40} {x} {'b' * 40} {y} {'c' * 40}" for x in "12" for y in "34"]
    result = kh.analyze(noise(30, 4).set_axis(columns, axis=1), kh.PCA(2))
    assert len(set(names(plot.correlation_circle(result, ax=axes())))) == 4
    assert len({x.get_text() for x in plot.loadings(result, ax=axes()).get_yticklabels()}) == 4


def test_the_command_writes_live_text_at_a_columns_width(run, table):
    table.to_csv("t.csv", index=False)
    steering = ("--color", "diet", "--shape", "site", "--axes", "2,3", "-k", 2)
    run("pca", "t.csv", "--figures", "a/b", "--figure-format", "svg", *steering)
    drawing = ElementTree.parse("a/b/biplot.svg").getroot()
    words = {each.text for each in drawing.findall(".//{*}text")}
    shares = np.linalg.eigvalsh(table.iloc[:, :4].corr())[::-1] / 4
    assert {f"PC2 ({shares[1]:.1%})", f"PC3 ({shares[2]:.1%})", "diet", "north", "x0"} <= words
    assert drawing.get("width") == "85.00mm"
    points = 85 / 25.4 * 72 / float(drawing.get("viewBox").split()[2])
    sizes = re.findall(r"font(?:-size)?: (?:700 )?([\d.]+)px", Path("a/b/biplot.svg").read_text())
    assert 5.99 < points * min(map(float, sizes)) < points * max(map(float, sizes)) < 8.01
    listed = re.findall(r"^\S+\.svg$", Path("a/b/captions.txt").read_text("utf-8"), re.M)
    assert sorted(listed) == sorted(path.name for path in Path("a/b").glob("*.svg"))


def test_a_pdf_has_every_point_and_real_fonts_and_a_png_its_resolution(result, tmp_path):
    rows = [
        each for each in gallery(lab(), Steering(color=False)) if each.name == "map-of-the-rows"
    ]
    with matplotlib.rc_context({"pdf.compression": 0}):
        _journal.write_figures(result, rows, tmp_path, "pdf", 90, False)
    pdf = (tmp_path / "map-of-the-rows.pdf").read_bytes()
    assert float(re.search(rb"MediaBox \[ 0 0 (\S+)", pdf)[1]) == pytest.approx(90 / 25.4 * 72)
    assert b"/FontFile2" in pdf
    assert b"/Type3" not in pdf
    assert len(re.findall(rb"\sDo\s", pdf)) >= 178
    _journal.write_figures(result, rows, tmp_path, "png", 60, False)
    with Image.open(tmp_path / "map-of-the-rows.png") as image:
        assert image.width / image.info["dpi"][0] * 25.4 == pytest.approx(60, abs=0.1)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--color", "site"), "needs --figures FOLDER or --report"),
        (("--figures", "t.csv"), "is a file"),
        (("--figures", "f", "--axes", "2"), "two axes"),
        (("--figures", "f", "--axes", "1,9"), "no component 9"),
        (("--figures", "f", "--shape", "sight"), 'Did you mean "site"'),
    ],
)
def test_a_refused_command_writes_nothing(run, table, flags, message):
    table.to_csv("t.csv", index=False)
    assert message in " ".join(run("pca", "t.csv", "--out", "o", *flags, fails=True).err.split())
    assert [path.name for path in Path().iterdir()] == ["t.csv"]


def test_a_control_charts_labels_touch_their_points_and_agree_with_its_axis():
    rows = noise(400, 6).set_axis(pd.RangeIndex(1000, 1400))
    rows.iloc[340:, 2] += 9 + np.random.default_rng(1).normal(size=60)
    result = kh.analyze(rows, kh.PCAMonitor(2), supplementary_rows=rows.index >= 1300)
    ax = plot.control_chart(result, statistic="spe", caption=False, ax=axes((8, 4)))
    assert_tidy(ax)
    spe = pd.concat([result.tables[x]["spe"] for x in ("diagnostics", "new_row_diagnostics")])
    assert str(spe.idxmax()) in names(ax)
    for text in filter(lambda each: each.get_visible(), ax.texts):
        point = ax.transData.transform((int(text.get_text()) - 999, spe[int(text.get_text())]))
        assert text.get_window_extent().padded(10).contains(*point)
    for place, tick in zip(ax.get_xticks(), ax.get_xticklabels(), strict=True):
        assert int(tick.get_text().replace(",", "")) == rows.index[int(place) - 1]


@pytest.mark.parametrize(
    ("model", "y", "word"),
    [
        (kh.RDA(2, n_permutations=0), ["site", "diet"], "RDA"),
        (kh.MFA(2, groups={"p": ["x0", "x1"], "q": ["x2", "x3"]}), None, "Dim "),
    ],
)
def test_every_map_follows_the_axes(table, model, y, word):
    result = kh.analyze(table, model, y=y)
    charts = ("scree-plot", "loadings", "contributions", "outlier-map")
    exhibits = [x for x in gallery(result, Steering((2, 3), "diet")) if x.name not in charts]
    titles = [x.render()[0].axes[0].get_ylabel() for x in exhibits]
    maps = [title for title in titles if title.startswith(word)]
    assert len(maps) >= 2
    assert all(title.startswith(f"{word}3") for title in maps)


def test_twenty_groups_have_twenty_colours_in_natural_order(result):
    groups = [f"G{j % 20 + 1}" for j in range(60)]
    ax = plot.scores(result, color=groups, shape="site", ax=axes())
    assert legend(ax)[:20] == groups[:20]
    assert len({key.get_facecolor() for key in ax.get_legend().legend_handles[:20]}) == 20

import io
import warnings
from xml.etree import ElementTree

import matplotlib
import pytest
from drawn import assert_tidy, axes, lab, names, noise

import karhunen as kh
from karhunen import plot
from karhunen._drawing import fonts as _text
from karhunen._drawing.canvas import blank_figure
from karhunen.errors import KarhunenWarning

TYPED = ["$x$", "_hidden", r"$\nonsense{$", "<b>&", "esc\x1b[31m\x00", "two\nlines"]
SHOWN = {"$x$", "_hidden", r"$\nonsense{$", "<b>&", r"esc\x1b[31m\x00", "two lines"}


def written(ax):
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(file := io.BytesIO(), format="svg")
    return [each.text for each in ElementTree.fromstring(file.getvalue()).findall(".//{*}text")]


@pytest.mark.parametrize("draw", [plot.correlation_circle, plot.loadings, plot.contributions])
def test_column_names_stay_text(draw):
    result = kh.analyze(noise(30, 6).set_axis(TYPED, axis=1), kh.PCA(2))
    assert set(written(draw(result, ax=axes()))) >= SHOWN


def test_groups_and_titles_stay_text():
    table = noise(30, 3).assign(**{"$g$": TYPED * 5, "$y$": range(30)})
    result = kh.analyze(table, kh.PCA(2), supplementary="$y$")
    texts = written(plot.scores(result, ax=axes()))
    assert "$g$" in texts
    assert all(texts.count(name) == 2 for name in SHOWN)  # In the legend, and at the mean.
    assert "$y$" in written(plot.scores(result, color="$y$", ax=axes()))
    regression = kh.analyze(table, kh.PCR(2), y="$y$")
    assert "Observed $y$" in written(plot.predictions(regression, ax=axes()))


def test_long_names_keep_their_ends():
    table = noise(30, 4).add_prefix("How satisfied are you, all in all, with the service of " * 3)
    ax = plot.correlation_circle(kh.analyze(table, kh.PCA(2)), ax=axes())
    assert_tidy(ax)
    assert sorted(name[-2:] for name in names(ax)) == ["x0", "x1", "x2", "x3"]


def test_a_wide_legend_does_not_squeeze_the_map():
    widths = []
    for suffix in ("", " from the northern vineyards"):
        color = lab().tables["groups"]["cultivar"].astype(str) + suffix
        ax = plot.scores(lab(), color=color, ax=blank_figure()[1])
        assert_tidy(ax)
        widths.append(ax.bbox.width)
    assert widths[1] == pytest.approx(widths[0], rel=0.1)


def korean_biplot():
    """Return the warnings from drawing and saving in every format."""
    result = lab("lab_sheet_korean.csv")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        ax = plot.biplot(result, ax=axes())
        assert_tidy(ax)
        for kind, signature in {"png": b"\x89PNG", "svg": b"<?xml", "pdf": b"%PDF"}.items():
            ax.figure.savefig(file := io.BytesIO(), format=kind)
            assert file.getvalue().startswith(signature)
    assert set(result.active_columns) <= set(names(ax))
    return caught


def test_korean_is_drawn_in_an_installed_font(caplog):
    if not _text._best_family(frozenset({ord("한")}))[1]:
        pytest.skip("No installed font has Hangul.")
    assert not korean_biplot()
    assert not caplog.records


def test_a_missing_font_is_named_once(monkeypatch, caplog):
    monkeypatch.setattr(_text, "_installed_families", lambda: ["DejaVu Sans"])
    monkeypatch.setattr(_text, "_best_family", _text._best_family.__wrapped__)
    (warning,) = korean_biplot()
    assert warning.category is KarhunenWarning
    assert "Hangul" in str(warning.message)
    assert "Noto Sans CJK" in str(warning.message)
    assert warning.filename == __file__
    assert not caplog.records

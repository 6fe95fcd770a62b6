"""Which columns and rows are measurements, and which only look like them."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sheets import AGREEMENT, answers, eigenvalues, in_words, measurements, notes, spectrum
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, PowerTransformer, StandardScaler
from truth import dataset

import karhunen as kh
from karhunen.errors import DataError, ParameterError

CLEAN, RNG = measurements(), np.random.default_rng(0)


def analysed(table, **roles):
    return kh.analyze(table, kh.PCA(2, scale=True), **roles)


@pytest.mark.parametrize(
    ("name", "values", "role"),
    [
        ("Class", np.repeat([1, 2, 3], 20), "group"),
        ("soilType", RNG.integers(1, 5, 60), "group"),
        ("Sex (1=male, 2=female)", RNG.integers(1, 3, 60), "group"),
        ("batch_id", np.repeat(np.arange(301, 313), 5), "group"),
        ("Replicate", np.tile([1, 2, 3], 20), "group"),
        ("Plate No.", RNG.choice([7, 12, 31], 60), "group"),
        ("PatientID", RNG.permutation(1000)[:60], "labels"),
        ("Unnamed: 0", np.arange(60), "labels"),
        ("SUBJID", np.repeat(np.arange(5001, 5013), 5), "subjects"),
        ("Type of glass", RNG.choice([1, 2, 3, 5, 7], 60), "group"),
        ("subject", np.arange(101, 161), "labels"),
        ("id", np.r_[1, 1, 2, 2, 3:59], "labels"),
    ],
)
def test_codes_and_identifiers_are_not_measurements(name, values, role):
    sheet = CLEAN.assign(**{name: values})
    result = analysed(sheet)
    assert_allclose(eigenvalues(result), spectrum(CLEAN))
    assert result.tables["roles"]["role"][name] == role
    assert any(name in note and f'numeric="{name}"' in note for note in result.notes)
    assert_allclose(eigenvalues(analysed(sheet, numeric=name)), spectrum(sheet))
    assert (name in result.tables.get("groups", ())) == (role == "group")
    assert (result.rows.coordinates.index.name == name) == (role == "labels")
    assert_allclose(eigenvalues(analysed(sheet, columns="*")), spectrum(sheet))


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("sweetness", np.clip(np.round((CLEAN["sugar"] - 30) / 3 + 3), 1, 5)),
        ("cylinders", np.repeat([4, 6, 8], 20)),
        ("leaf number", RNG.poisson(9, 60)),
        ("UV index", RNG.integers(0, 11, 60)),
        ("Lines of code", RNG.permutation(9000)[:60]),
        ("Site index", RNG.integers(40, 140, 60)),
        ("Body condition", np.clip(np.round((CLEAN["mass"] - 75) / 8 + 3), 1, 5)),
        ("NO", RNG.poisson(30, 60)),
        ("species", RNG.poisson(20, 60)),
        ("seeds per plot", RNG.integers(1, 9, 60)),
        ("pulse", np.r_[99, 99, 99, RNG.integers(70, 115, 57)]),
        ("redox", np.r_[-200, -200, -200, RNG.integers(-30, 20, 57) * 10]),
        ("Total phenols", RNG.normal(5, 1, 60)),
    ],
)
def test_measurements_that_resemble_them_stay_without_a_word(name, values):
    result = analysed(sheet := CLEAN.assign(**{name: values}))
    assert_allclose(eigenvalues(result), spectrum(sheet))
    assert name not in notes(result)


@pytest.mark.parametrize("seed", range(5))
def test_an_ordinary_sheet_raises_no_doubt(seed):
    counts = np.random.default_rng(seed).negative_binomial(2, 0.03, (25, 400))
    for sheet in (
        measurements(seed=seed),
        answers(seed=seed),
        pd.DataFrame(counts).add_prefix("g"),
    ):
        assert "--n" not in notes(analysed(sheet)).replace("--no-scale", "")
        assert "looks like" not in notes(analysed(sheet))


def test_a_doubt_is_a_finding_if_its_column_shapes_an_axis():
    ranked = CLEAN.sort_values("mass").assign(cv=np.repeat([1, 2, 3], 20))
    assert any('"cv" seems to hold codes' in line for line in analysed(ranked).findings)
    idle = analysed(CLEAN.assign(cv=np.tile([1, 2, 3], 20)))
    assert '"cv" seems to hold codes' in notes(idle)
    assert not any('"cv"' in line for line in idle.findings)


def test_an_item_is_not_judged_by_its_heading():
    items = answers().rename(columns={"Q1": "Location", "Q2": "I speak up in class", "Q3": "group"})
    assert_allclose(eigenvalues(analysed(items)), spectrum(items))


def test_a_row_counter_gives_way_to_a_key():
    table = CLEAN.assign(No=range(1, 61), plot=np.arange(7001, 7241, 4))
    second = pd.DataFrame({"wet": CLEAN["mass"], "releve": table["plot"]})[::-1]
    second = second.assign(No=range(1, 61)).reset_index(drop=True)
    assert list(analysed(table, samples=second).tables["supplementary_values"]["wet"]) == list(
        CLEAN["mass"]
    )
    expected = kh.RDA().fit(CLEAN, CLEAN[["mass"]]).eigenvalues_
    assert_allclose(
        kh.analyze(table, kh.RDA(n_permutations=0), y=second).model.eigenvalues_, expected
    )


def test_background_beside_a_questionnaire_is_named():
    assert '"Age" seems to hold the background' in notes(
        analysed(answers(60).assign(Age=CLEAN["length"]))
    )
    assert "Age" not in notes(analysed(CLEAN.assign(Age=RNG.integers(20, 60, 60))))


@pytest.mark.parametrize(
    ("clean", "code"),
    [
        (CLEAN, -200),
        (CLEAN, -999),
        (CLEAN, 9999),
        (answers(), 99),
        (answers(), 9),
        (answers(), -1),
        (CLEAN, -999.25),
        (CLEAN.astype("f4"), 999.9),
    ],
)
def test_a_clear_code_for_missing_is_a_blank(clean, code):
    is_coded = np.random.default_rng(1).random(clean.shape) < 0.07
    result, expected = analysed(coded := clean.mask(is_coded, code)), analysed(clean.mask(is_coded))
    assert f"Took {code} for a code for missing, in {is_coded.sum()} cells" in notes(result)
    pd.testing.assert_frame_equal(result.rows.coordinates, expected.rows.coordinates)
    np.testing.assert_allclose(result.model.transform(coded), result.rows.coordinates, atol=1e-5)
    kept = kh.analyze(coded, keep_codes=True).model
    np.testing.assert_allclose(kept.mean_, coded.mean(), rtol=1e-5)


@pytest.mark.parametrize(
    ("clean", "code"),
    [
        (CLEAN, 0),
        (answers(), 66),
        (pd.DataFrame(np.random.default_rng(0).integers(1, 8, (200, 6))).add_prefix("Q"), 9),
    ],
)
def test_an_unclear_code_for_missing_is_named(clean, code):
    clean = clean + 200 * (code == 0)
    result = analysed(clean.mask(np.random.default_rng(1).random(clean.shape) < 0.07, code))
    assert any(line.endswith(f'na="{code}".') for line in result.findings)


def test_a_code_spares_true_readings():
    sheet = answers().assign(pulse=np.r_[99, 99, RNG.integers(70, 115, 198)])
    sheet.iloc[:9, [0, 1, 2, 5]] = 99
    assert 'in 36 cells of "Q1", "Q2", "Q3" and "Q6" (keep_codes=True)' in notes(analysed(sheet))
    assert 'na="Q1:Q3,Q6=66".' in notes(analysed(sheet.replace(99, 66)))


def test_columns_of_totals_become_supplementary():
    items = answers()
    sheet = items.assign(
        warmth_sum=items.iloc[:, :4].sum(axis=1),
        rigour_mean=items.iloc[:, 4:7].mean(axis=1).round(2),
        everything=items.sum(axis=1),
    )
    result = analysed(sheet)
    assert_allclose(eigenvalues(result), spectrum(items))
    assert list(result.supplementary_columns.coordinates.index) == list(sheet.columns[8:])


def test_the_margins_of_a_table_of_counts_are_left_out():
    counts = dataset("children").iloc[:14, :5]
    table = counts.assign(All=counts.sum(axis=1))
    table.loc["All"] = table.sum()
    result = kh.analyze(table, kh.CA())
    assert_allclose(eigenvalues(result), eigenvalues(kh.analyze(counts, kh.CA())))
    assert 'Rows set aside as totals of the others: "All".' in result.notes


def test_genes_down_the_rows_get_a_hint():
    counts = dataset("simulated_counts").T
    assert any("transposed table" in line for line in analysed(counts).findings)
    assert "transposed table" not in notes(analysed(counts.T))


@pytest.mark.parametrize(
    ("roles", "active"),
    [
        ({"columns": "Q2:Q4"}, "Q2 Q3 Q4"),
        ({"columns": "Q*", "exclude": ["Q3:Q7", "Q?:"]}, "Q1 Q2 Q8 Q*:"),
        ({"columns": ["Q1", "Q*:"]}, "Q1 Q*:"),
        ({"exclude": "Q[1-6]", "supplementary": "Q2"}, "Q7 Q8 Q*: 950 nm 952.5 nm"),
        ({"columns": "900:1000"}, "950 nm 952.5 nm"),
    ],
)
def test_ranges_and_patterns_pick_columns(roles, active):
    others = CLEAN.iloc[:, :4].set_axis(["Q*:", "Q?:", "950 nm", "952.5 nm"], axis=1)
    sheet = answers(60).assign(Q8_TEXT=["a", "b"] * 30).join(others)
    sheet = sheet if "Q?:" in roles.get("exclude", ()) else sheet.drop(columns="Q?:")
    assert " ".join(analysed(sheet, **roles).active_columns) == active


@pytest.mark.parametrize("given", ["Z*", "Q1:Q9"])
def test_a_range_or_pattern_that_finds_nothing_is_refused(given):
    with pytest.raises(DataError, match="There is no column"):
        analysed(answers(), exclude=given)


def test_ordered_answers_are_scored(tmp_path):
    items, scale = answers(), pd.CategoricalDtype(AGREEMENT, ordered=True)
    size = pd.Categorical(["S", "L"] * 100, ["S", "L"], ordered=True)
    words = in_words(items).astype(scale)
    result = analysed(words.assign(age=RNG.normal(40, 9, 200), size=size), exclude="age")
    assert_allclose(eigenvalues(result), spectrum(items))
    assert list(result.tables["groups"]) == ["size"]
    for model in (kh.load(kh.save(result, tmp_path / "m.npz")), kh.PCA(2, scale=True).fit(words)):
        for new in (in_words(items), items):
            assert_allclose(model.transform(new), result.rows.coordinates, atol=1e-12)
    with pytest.raises(DataError, match='Row 0, column "Q2": "Maybe" is not among'):
        result.model.transform(in_words(items).assign(Q2="Maybe"))


def test_answers_without_an_order_name_the_flag():
    with pytest.raises(DataError, match=f'levels="{",".join(AGREEMENT)}"'):
        analysed(in_words(answers()))


NAMES = [f"S-{number:02d}" for number in range(60)]
SHEET = pd.DataFrame(
    {"name": NAMES, "diet": np.where(CLEAN["mass"] > 75, "rich", "lean"), "age": CLEAN["girth"] * 2}
).assign(batch=np.tile([1, 2, 3], 20))


@pytest.mark.parametrize(
    ("table", "sheet"),
    [
        (CLEAN.set_axis(NAMES), SHEET),
        (CLEAN.assign(sample=NAMES), SHEET.set_index("name")),
        (CLEAN.set_axis(NAMES).T, SHEET),
        (CLEAN.set_axis(NAMES).T.reset_index(names="trait"), SHEET),
        (CLEAN.set_axis([name.replace("-", ".") for name in NAMES]).T, SHEET),
        (CLEAN.assign(tube_id=range(500, 560)), SHEET.assign(name=range(500, 560))),
        (CLEAN, SHEET.drop(columns="name")),
    ],
)
def test_a_sample_sheet_is_joined_by_label(table, sheet):
    result = analysed(table, samples=sheet.sample(frac=1, random_state=0))
    assert_allclose(eigenvalues(result), spectrum(CLEAN))
    assert list(result.tables["groups"]["diet"]) == list(SHEET["diet"])
    assert list(result.tables["groups"]["batch"]) == list(SHEET["batch"])
    assert list(result.tables["supplementary_values"]["age"]) == list(SHEET["age"])
    assert ("transposed" in notes(result)) == (len(table) == 5)


def test_unmatched_and_repeated_samples_are_named():
    table = CLEAN.set_axis(NAMES)
    said = notes(analysed(table, samples=SHEET.replace({"name": {"S-07": "S-99"}})))
    assert 'lacks 1 row of the table, analysed all the same: "S-07"' in said
    assert 'The table lacks 1 of the sheet\'s samples: "S-99"' in said
    with pytest.raises(DataError, match='repeats "S-08"'):
        analysed(table, samples=SHEET.replace({"name": {"S-07": "S-08"}}))
    with pytest.raises(DataError, match='sheet names "xS-00"'):
        analysed(table, samples=SHEET.assign(name="x" + SHEET["name"]))


def test_a_sheets_column_may_be_the_response():
    result = kh.analyze(CLEAN.set_axis(NAMES), kh.LDA(), y="diet", samples=SHEET[::-1])
    assert_allclose(result.model.scalings_, kh.LDA().fit(CLEAN, SHEET["diet"]).scalings_)


@pytest.mark.parametrize("own", ["site", "row", None])
def test_two_tables_are_matched_by_keys_of_any_heading(own):
    keys = np.arange(7001, 7241, 4)
    soil = pd.DataFrame({"wet": CLEAN["length"] + RNG.normal(size=60), "lime": CLEAN["sugar"]})
    expected = kh.RDA(n_permutations=0).fit(CLEAN, soil).eigenvalues_
    first = CLEAN.set_axis(keys)
    first = first if own is None else first.reset_index(names=own)
    second = soil.set_axis(keys).sample(frac=1, random_state=0).reset_index(names="releve")
    result = kh.analyze(first, kh.RDA(n_permutations=0), y=second)
    assert_allclose(result.model.eigenvalues_, expected)
    both = kh.analyze({"plants": first, "soil": second}, kh.MFA(2))
    assert_allclose(eigenvalues(both), eigenvalues(kh.analyze({"a": CLEAN, "b": soil}, kh.MFA(2))))


def test_a_pipeline_is_analysed_through_its_steps(tmp_path):
    pipeline = make_pipeline(PowerTransformer(), kh.PCA(2))
    result = kh.analyze(CLEAN.assign(kind=["a", "b"] * 30), pipeline, supplementary_rows=[0])
    scores = pipeline.fit(CLEAN[1:]).transform(CLEAN)
    assert_allclose(result.rows.coordinates, scores[1:])
    assert_allclose(result.supplementary_rows.coordinates, scores[:1])
    assert_allclose(result.model.transform(CLEAN), scores)
    assert result.active_columns == tuple(CLEAN)
    assert "PowerTransformer()" in kh.report(result, tmp_path / "r.html").read_text("utf-8")
    with pytest.raises(ParameterError, match="a pipeline that ends in one"):
        kh.analyze(CLEAN, make_pipeline(kh.PCA(2), StandardScaler()))


def test_a_pipeline_may_fill_blanks_and_pick_columns():
    sheet = CLEAN.assign(kind=["a", "b", "c"] * 20)
    sheet.iloc[3, 1] = np.nan
    picked = make_column_transformer((SimpleImputer(), [1, 2]), (OneHotEncoder(), ["kind"]))
    pipeline = make_pipeline(picked, StandardScaler(), kh.PCA(2))
    assert_allclose(kh.analyze(sheet, pipeline).rows.coordinates, pipeline.fit_transform(sheet))


@pytest.mark.parametrize("slip", ["North", "north.", "\uff4eorth"])
@pytest.mark.parametrize("model", [kh.PCA(2), kh.LDA(), kh.RDA(n_permutations=0), kh.FAMD(2)])
def test_levels_that_look_alike_are_named_in_any_role(model, slip):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 4)), columns=list("abcd"))
    y = {"y": "site"} if isinstance(model, kh.LDA | kh.RDA) else {}

    def named(sites):
        notes = kh.analyze(table.assign(site=sites), model, **y).notes
        return [note for note in notes if "look alike" in note]

    (note,) = named(["north", "south"] * 18 + [slip] * 4)
    assert '"north"' in note
    assert f'"{slip}"' in note
    assert not named(["north", "south"] * 18 + ["east"] * 4)


@pytest.mark.parametrize("as_label", [pd.Timestamp, str])
def test_a_row_at_midnight_is_named_by_its_date(as_label):
    days = [as_label(day) for day in pd.date_range("2026-03-01", periods=12)]
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(12, 3)), days)
    result = kh.analyze(table, kh.PCA(2), supplementary_rows=["2026-03-04"])
    assert list(result.supplementary_rows.coordinates.index) == [days[3]]


def test_dates_name_the_rows_and_reach_the_files(tmp_path):
    days = pd.bdate_range("2021-03-01", periods=60)
    result = analysed(CLEAN.assign(Date=days, row=np.arange(1, 61).astype(str)))
    assert result.rows.coordinates.index.equals(days)
    kh.export(result, tmp_path)
    assert "2021-03-01," in (tmp_path / "row_coordinates.csv").read_text("utf-8-sig")


def test_whole_codes_stay_whole_beside_a_blank():
    result = analysed(CLEAN.assign(Class=[np.nan, *np.tile([1, 2, 3], 20)[1:]]))
    assert list(result.categories.coordinates.index) == ["Class=1", "Class=2", "Class=3"]


def test_korean_headings():
    marks = CLEAN.round().astype(int).set_axis(["국어", "영어", "수학", "과학", "사회"], axis=1)
    others = {"학번": 20_190_000 + RNG.permutation(999)[:60], "성별": RNG.integers(1, 3, 60)}
    others |= {
        "국영합계": marks["국어"] + marks["영어"],
        "시료번호": np.repeat(np.arange(1, 21), 3),
    }
    roles = analysed(marks.assign(**others)).tables["roles"]["role"]
    assert roles.tolist() == ["active"] * 5 + ["labels", "group", "supplementary", "subjects"]


def test_numbered_runs_are_codes():
    result = analysed(CLEAN.assign(Acc=np.repeat(np.arange(1, 21), 3)))
    assert_allclose(eigenvalues(result), spectrum(CLEAN))


@pytest.mark.parametrize(("count", "evidence"), [(1, "but for one value"), (6, "but for a few")])
def test_a_column_with_few_values_is_set_aside(count, evidence):
    result = analysed(CLEAN.assign(trace=pd.Series(RNG.normal(size=count))))
    assert_allclose(eigenvalues(result), spectrum(CLEAN))
    assert evidence in notes(result)


def test_amounts_with_units_do_not_name_the_rows():
    result = analysed(CLEAN.assign(size=CLEAN["mass"].astype(str) + " kg"))
    assert result.tables["roles"].loc["size", "role"] == "set aside"


@pytest.mark.parametrize(
    ("name", "role"),
    [
        ("입원환자", "active"),
        ("민원처리", "active"),
        ("수험번호", "labels"),
        ("학 번", "labels"),
        ("환자ID", "labels"),
    ],
)
def test_a_korean_compound_goes_by_its_last_word(name, role):
    assert (
        analysed(CLEAN.assign(**{name: np.sort(RNG.permutation(999)[:60])})).tables["roles"][
            "role"
        ][name]
        == role
    )


def test_days_of_birth_do_not_name_the_rows():
    days = pd.Timestamp("1960") + pd.to_timedelta(RNG.permutation(9000)[:60], "D")
    for others in ({"birth date": days.sort_values()}, {"admitted": days}):
        assert analysed(CLEAN.assign(**others)).rows.coordinates.index.equals(CLEAN.index)


def test_dates_pair_a_second_table():
    first = CLEAN.assign(date=pd.date_range("2024", periods=60))
    second = (
        first[["date"]]
        .assign(crop=CLEAN["mass"] * 2)
        .sample(frac=1, random_state=0)
        .reset_index(drop=True)
    )
    assert kh.analyze(first, kh.PLS(5), y=second).tables["fit"]["r2"]["crop"] == pytest.approx(1)

import numpy as np
import pandas as pd
import pytest
from scipy import signal
from truth import DATA

import karhunen as kh
from karhunen._cli.main import main


def plant(seed, n=700, p=12, memory=0.7):
    rng = np.random.default_rng(seed)
    drivers = signal.lfilter([(1 - memory**2) ** 0.5], [1, -memory], rng.normal(size=(n, 3)), 0)
    values = drivers @ rng.normal(size=(3, p)) + rng.normal(0, 0.3, (n, p))
    times = pd.date_range("2026-01-01", periods=n, freq="10min")
    return pd.DataFrame(values, times).add_prefix("s")


@pytest.mark.parametrize("lags", [0, 2])
def test_the_faulty_sensor_comes_first(lags):
    right = 0
    for seed in range(20):
        rows, sensor = plant(seed), f"s{seed % 12}"
        monitor = kh.PCAMonitor(lags=lags, alpha=0.01).fit(rows[:500])
        rows.loc[rows.index[600:640], sensor] += 3 * rows[sensor].std()
        episodes = monitor.episodes(rows[500:])
        right += episodes.loc[episodes["length"].idxmax(), "column"] == sensor
    assert right >= 18


def test_times_order_the_rows_and_a_gap_ends_an_episode():
    rows = plant(0)
    rows.iloc[600:640, 4] += 20
    good, new = rows[:500], rows[500:].drop(rows.index[620:630])
    model = kh.PCAMonitor(3, lags=1, alpha=0.001, consecutive=3)
    expected = model.fit(good).check(new)
    found = model.fit(good.sample(frac=1, random_state=0)).check(new[::-1])
    pd.testing.assert_frame_equal(found[::-1], expected, check_freq=False)
    episodes = model.episodes(new)
    assert episodes["start"].tolist() == rows.index[[600, 630]].tolist()
    assert episodes["length"].tolist() == [20, 11]
    assert expected["spe_alarm"][rows.index[600:604]].tolist() == [False, False, True, True]


def test_lags_equal_a_table_widened_by_hand():
    rows = plant(1).to_numpy()
    wide = np.c_[rows[1:], rows[:-1]]
    lagged, plain = kh.PCAMonitor(4, lags=1).fit(rows), kh.PCAMonitor(4).fit(wide)
    np.testing.assert_allclose(
        lagged.check(rows)[["t2", "spe"]][1:], plain.check(wide)[["t2", "spe"]]
    )


def test_a_mostly_blank_row_is_not_in_control():
    rows = plant(2)
    new = rows[500:502].copy()
    new.iloc[1, 2:] = np.nan
    assert kh.PCAMonitor(alpha=1e-4).fit(rows[:500]).check(new)["spe_alarm"].tolist() == [
        False,
        True,
    ]


def test_the_report_of_a_saved_monitor_names_the_cause(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["monitor", str(DATA / "plant_good.csv"), "--save", "m.npz"]) == 0
    assert "autocorrelated" in capsys.readouterr().out
    assert main(["apply", "m.npz", str(DATA / "plant_new.csv"), "--report", "r.html"]) == 0
    page = (tmp_path / "r.html").read_text("utf-8")
    assert "begins with &#34;Reactor coolant valve&#34;" in page
    assert "Control chart of SPE" in page


@pytest.mark.parametrize(
    "written",
    [
        lambda rows: rows.set_axis(rows.index.astype(str)),
        lambda rows: rows.assign(when=rows.index.strftime("%d/%m/%Y %H:%M")).reset_index(drop=True),
        lambda rows: rows.assign(when=rows.index.strftime("%m/%d/%Y %H:%M")).reset_index(drop=True),
        lambda rows: (
            rows.rename_axis("timestamp")
            .set_axis(pd.Index(rows.index.as_unit("s").astype(int), name="timestamp"))
            .reset_index()
        ),
    ],
)
def test_times_as_users_keep_them(written):
    rows = plant(3).shift(3, "D")
    rows.iloc[600:640, 4] += 20
    good, new = (written(x.sample(frac=1, random_state=0)) for x in (rows[:500], rows[500:]))
    episodes = kh.PCAMonitor(3, alpha=0.001, consecutive=3).fit(good).episodes(new)
    assert episodes[["start", "length", "column"]].to_numpy().tolist() == [
        [rows.index[600], 40, "s4"]
    ]


def test_weekends_are_no_gaps_and_missing_days_are():
    rows = plant(4)
    rows.iloc[600:640, 4] += 20
    days = pd.Timestamp("2026-01-01") + pd.to_timedelta(
        np.arange(700) // 20 + 4 * (np.arange(700) >= 620), "D"
    )
    for index, lengths in ((pd.bdate_range("2020", periods=700), [40]), (days, [20, 20])):
        monitor = kh.PCAMonitor(3, alpha=0.001, consecutive=3).fit(rows.set_axis(index)[:500])
        assert monitor.episodes(rows.set_axis(index)[500:])["length"].tolist() == lengths


def fitted(rows, **options):
    return kh.PCAMonitor(3, **{"alpha": 0.001, "consecutive": 3} | options).fit(rows[:500])


def test_a_logger_that_skips_a_second_does_not_silence_a_fault():
    rows = plant(5).set_axis(
        pd.Timestamp("2026") + pd.to_timedelta(np.floor(np.arange(700) * 1.05), "s")
    )
    rows.iloc[600:, 4] += 30
    monitor = fitted(rows, consecutive=30)
    assert monitor.check(rows[500:])["spe_alarm"].sum() == 71
    assert monitor.episodes(rows[500:])[["length", "column"]].to_numpy().tolist() == [[100, "s4"]]


@pytest.mark.parametrize("options", [{}, {"lags": 1}, {"preprocess": "snv"}])
@pytest.mark.parametrize(
    ("kind", "columns"), [("dead", [4]), ("frozen", [4]), ("outage", range(12))]
)
def test_a_failed_sensor_is_an_episode(kind, columns, options, run):
    rows = plant(6).rename_axis("time")
    rows.iloc[5, 2] = np.nan
    rows.iloc[600:650, columns] = rows.iloc[600, 4] if kind == "frozen" else np.nan
    if options.get("preprocess") and kind == "outage":
        rows.iloc[600:650, 0] = np.sin(np.arange(50))
    good, new = rows[:500], rows[500:]
    monitor = kh.analyze(good, kh.PCAMonitor(3, alpha=0.001, **options)).model
    episode = monitor.episodes(new).query("kind == @kind").iloc[0]
    assert (episode["start"], episode["length"]) == (rows.index[600], 50)
    assert episode["column"] == ("(mostly blank)" if kind == "outage" else "s4")
    assert monitor.check(new)["spe_alarm"][100:150].all()
    kh.save(monitor, "m.npz"), new.to_csv("new.csv")
    assert ("mostly blank" if kind == "outage" else f"{kind} sensor") in run(
        "apply", "m.npz", "new.csv"
    ).err


def test_a_coarse_sensor_and_scattered_blanks_are_no_faults():
    rows = plant(7, memory=0.9).assign(s0=lambda x: (x["s0"] / x["s0"].std()).round())
    rows = rows.mask(np.random.default_rng(0).random(rows.shape) < 0.03)
    assert set(fitted(rows).episodes(rows[500:])["kind"]) <= {"limit"}


@pytest.mark.parametrize("lags", [0, 1])
@pytest.mark.parametrize("lasts", [1, 60])
def test_an_episode_is_named_for_the_column_that_began_it(lasts, lags):
    rows = plant(8)
    rows.iloc[600:, 2] += 15
    rows.iloc[640 : 640 + lasts, 7] += 500
    episode = fitted(rows, lags=lags).episodes(rows[500:]).iloc[-1]
    assert (episode["column"], episode["later_columns"]) == ("s2", f"s7 ({rows.index[640]})")


def test_good_rows_that_drift_get_no_stated_rate():
    rows = plant(9)
    assert any("by chance" in x for x in kh.analyze(rows, kh.PCAMonitor(3)).findings)
    for drifting in (
        rows.assign(s3=rows["s3"] + np.arange(700) / 400),
        rows.assign(s3=np.arange(700) ** 0.5),
    ):
        with pytest.warns(kh.errors.KarhunenWarning, match='good rows drift in "s3"'):
            findings = kh.analyze(drifting, kh.PCAMonitor(3)).findings
        assert not any("by chance" in x for x in findings)


@pytest.mark.parametrize("order", ["as logged", "newest first", "sorted by the clock"])
def test_the_hour_that_repeats_in_autumn(order):
    rows = plant(10, memory=0.9)
    monitor = fitted(rows, lags=1)
    times = pd.date_range("2023-10-28 12:00", periods=200, freq="10min", tz="Europe/Berlin")
    expected, local = (
        monitor.check(rows[500:].set_axis(times)),
        rows[500:].set_axis(times.tz_localize(None)),
    )
    places = {"as logged": np.arange(200), "newest first": np.arange(200)[::-1]}.get(
        order, local.index.argsort(kind="stable")
    )
    np.testing.assert_allclose(
        monitor.check(local.iloc[places])["spe"], expected["spe"].iloc[places]
    )


def test_a_frozen_sensor_hides_no_later_fault():
    rows = plant(11)
    rows.iloc[600:616, 0] = 30
    rows.iloc[610:, 3] += 40
    episodes = fitted(rows).episodes(rows[500:]).set_index("kind")
    assert episodes.loc["frozen", "column"] == "s0"
    assert episodes.loc["limit", "later_columns"] == f"s3 ({rows.index[610]})"


@pytest.mark.parametrize("fault", ["shifted", "frozen", "nearly silent"])
def test_blanks_in_a_faulty_sensor_give_no_all_clear(fault):
    rows = plant(12)
    new, is_blank = (
        rows[500:].copy(),
        np.arange(200) % 9 != 0 if fault == "nearly silent" else np.arange(200) % 3 == 0,
    )
    new["s4"] = (new["s4"] * (fault != "frozen") + 40 * (fault == "shifted")).mask(is_blank)
    longest = fitted(rows).episodes(new).sort_values("length").iloc[-1]
    assert (longest["column"], longest["length"] >= 198) == ("s4", True)


def test_a_resting_valve_and_slow_sensors_raise_no_alarm():
    rows = plant(13).assign(valve=np.isin(np.arange(700), [50, 51, 300]) * 1.0)
    rows.iloc[np.arange(700) % 5 > 0, :8] = np.nan
    assert set(fitted(rows).episodes(rows[500:])["kind"]) <= {"limit"}


@pytest.mark.parametrize(
    ("outage", "has_times"),
    [(slice(170, 200), True), (slice(20, 180), True), (slice(50, 90), False)],
)
def test_an_outage_in_a_file_is_no_footnote(outage, has_times, run):
    rows = plant(14).rename_axis("time")
    rows[:500].to_csv("good.csv", index=has_times)
    new = rows[500:].copy()
    new.iloc[outage] = np.nan
    new.to_csv("new.csv", index=has_times)
    said = f"mostly blank for {outage.stop - outage.start} rows"
    assert said in run("monitor", "good.csv", "--check", "new.csv", "--save", "m.npz").out
    assert said in run("apply", "m.npz", "new.csv").err


def test_a_gap_is_told_and_the_spring_hour_is_none():
    rows = plant(15)
    spring = pd.date_range("2023-03-25 12:00", periods=200, freq="10min", tz="Europe/Berlin")
    for new, words in (
        (rows[500:].drop(rows.index[600:611]), "2 hours from"),
        (rows[500:].set_axis(spring.tz_localize(None)), "change of the clocks"),
    ):
        findings = " ".join(
            kh.analyze(
                pd.concat([rows[:500], new]), kh.PCAMonitor(3), supplementary_rows=new.index
            ).findings
        )
        assert words in findings
        assert ("gap" in findings) == ("hours" in words)


def test_a_dead_sensor_does_not_join_chance_alarms():
    rows = plant(1, n=1500, memory=0)
    monitor = kh.PCAMonitor(3, consecutive=3).fit(rows[:500])
    episodes = monitor.episodes(rows[500:].assign(s0=np.nan))
    assert episodes.query("kind == 'dead'")["length"].tolist() == [1000]
    assert episodes.query("kind == 'limit'")["length"].sum() < 10

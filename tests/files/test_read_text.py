"""Delimited text as people save it gives the clean file's table, or a message with the cause."""

import bz2
import csv
import gzip
import inspect
import io
import lzma
import subprocess
import sys
from dataclasses import fields
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from truth import dataset

from karhunen import read_table, scan
from karhunen._files.reading import input_file
from karhunen._files.reading.formats.text import delimited, regular
from karhunen._files.reading.options import ReadOptions
from karhunen.errors import FileError, LimitError, ParameterError

DATA = Path(__file__).parents[1] / "data"
CLEAN = "id,mass,count,shift\na,1.5,1200,-0.25\nb,2.25,845,3.5\nc,4,12500,-1\nd,0.5,7,2\n"
NUMBERS = [[1.5, 1200, -0.25], [2.25, 845, 3.5], [4, 12500, -1], [0.5, 7, 2]]
HEADER, BODY = CLEAN.split("\n", 1)
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
NAN = np.nan


@pytest.fixture
def read(tmp_path):
    def read(content, name="t.csv", **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, **options)

    return read


@pytest.fixture
def small_pieces(monkeypatch):
    monkeypatch.setattr(delimited, "PIECE_CHARACTERS", 500)
    monkeypatch.setattr(delimited, "_TAIL_CHARACTERS", 100)


def numbers(frame):
    return frame.select_dtypes("number").to_numpy(float)


def notes(frame):
    return " ".join(frame.attrs["notes"])


@pytest.mark.parametrize(
    ("name", "fourth", "noted"),
    [
        ("lab_sheet.csv", "malic_acid", []),
        ("lab_sheet_korean.csv", "사과산", ["cp949", '"NA"']),
        ("lab_sheet_semicolons.csv", "Äpfelsäure", ["cp1252", "semicolons", "row 1", "decimal="]),
    ],
)
def test_the_lab_sheets_agree(name, fourth, noted):
    frame, truth = read_table(DATA / name), pd.read_csv(DATA / "lab_sheet.csv")
    assert frame.columns[3] == fourth
    assert len(frame.attrs["notes"]) == len(noted)
    assert all(word in notes(frame) for word in noted)
    pd.testing.assert_frame_equal(frame.set_axis(truth.columns, axis=1), truth)


SAVED = {
    "windows": CLEAN.replace("\n", "\r\n") + "\x1a",
    "old mac": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "spaces": CLEAN.replace(",", " "),
    "aligned": "  " + CLEAN.replace(",", "  \t ").replace("\n", " \n  "),
    "spaces and decimal commas": GERMAN.replace(";", " "),
    "spaces under a long title": "Results of the spring run of 2024\n" + CLEAN.replace(",", " "),
    "savetxt": "# " + CLEAN.replace(",", " "),
    "savetxt with commas": "# " + CLEAN,
    "decimal commas": GERMAN,
    "quoted decimal commas": '"' + GERMAN.replace(";", '","').replace("\n", '"\n"')[:-1],
    "thousands points": GERMAN.replace("1200", "1.200").replace("12500", "12.500"),
    "thousands commas": CLEAN.replace("1200", '"1,200"').replace("12500", '"12,500"'),
    "thousands spaces": GERMAN.replace("1200", "1\u202f200").replace("12500", "12\xa0500"),
    "thousands apostrophes": CLEAN.replace("1200", "1'200").replace("12500", "12’500"),
    "money": CLEAN.replace("-0.25", "($0.25)").replace("3.5", "$3.5").replace("-1", "-$1"),
    "percent": "id,mass,count,shift\na,1.5%,1200,-.25\nb,2.25 %,845,3.5\nc,4%,12500,-1\nd,.5%,7,2",
    "signs": CLEAN.replace("-0.25", "−0.25").replace("-1", "1-").replace("3.5", "+3.5"),
    "exponents": CLEAN.replace("1200", "1.2E3").replace("845", "8.45D+02"),
    "full width": CLEAN.replace("2.25", "２．２５"),
    "title": "Spring, 2024\n\n" + CLEAN,
    "padded title": "Spring,,,\n,,,\n" + CLEAN,
    "details": "Operator:,Kim,,\nSamples:,4,,\nGain,2.5,,\n" + CLEAN,
    "long details": "".join(f"setting {i},{i}\n" for i in range(12)) + "\n" + CLEAN,
    "comments": "# a, b, c, d\n# made today\n" + CLEAN.replace("c,4", "# checked, twice\nc,4"),
    "group names": ",Size,,Other\n" + CLEAN,
    "sep line": "sep=;\n" + GERMAN,
    "blank rows": "\n" + CLEAN.replace("\nb", "\n\n  \n,,,\nb") + ",,,\n\n",
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators below the header": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "trailing separator in the header": HEADER + ",\n" + BODY,
    "trailing separator on one row": CLEAN.replace("3.5", "3.5,,"),
    "empty first column": "," + CLEAN.replace("\n", "\n,")[:-1],
    "stray spaces": CLEAN.replace(",", " , ").replace("b ,", ' "b",'),
    "footnotes": CLEAN + "\nSource: the lab,,,\nPreliminary\n",
    "joined files": CLEAN.replace("c,4", HEADER + "\nc,4"),
    "markdown": "| "
    + CLEAN.replace("\na", "\n---,---:,---,---\na")
    .replace(",", " | ")
    .replace("\n", " |\n| ")[:-2],
    "code fence": f"```csv\n{CLEAN}```\n",
    "pandas index": ",id,mass,count,shift\n"
    + "".join(f"{i},{line}\n" for i, line in enumerate(BODY.split())),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "utf-16 without a bom": CLEAN.encode("utf-16-le"),
    "utf-32": CLEAN.encode("utf-32"),
    "gzip": gzip.compress(GERMAN.encode()),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
}


@pytest.mark.parametrize("way", SAVED)
def test_every_way_of_saving_gives_the_clean_table(read, tmp_path, way):
    frame = read(SAVED[way])
    assert list(frame.columns) == HEADER.split(",")
    assert frame.index.equals(pd.RangeIndex(4))
    assert list(frame["id"]) == list("abcd")
    assert_array_equal(numbers(frame), NUMBERS)
    assert_array_equal(scan(tmp_path / "t.csv").collect().values, NUMBERS)


@pytest.mark.parametrize(
    ("content", "words", "options", "expected"),
    [
        (CLEAN.replace("\na", "\n,g,1/l,mm\na"), "units.*drop_rows=2", {"drop_rows": 2}, NUMBERS),
        (CLEAN.replace("\na", "\nno,g,n,mm\na"), "units.*drop_rows=2", {"drop_rows": 2}, NUMBERS),
        (CLEAN.replace("\na", "\n,-,-,-\na"), "units.*drop_rows=2", {"drop_rows": 2}, NUMBERS),
        ("A,B,C,D\n" + CLEAN, "header=2", {"header": 2}, NUMBERS),
        (CLEAN + "Total,,15000,\n", "row 6.*drop_rows=6", {"drop_rows": [6]}, NUMBERS),
        (CLEAN + "Mean,2.06,3638,1.06\n", "row 6.*means", {"drop_rows": 6}, NUMBERS),
        (CLEAN.replace("\nd,", "\nTotal,"), "keep_rows=5", {"keep_rows": 5}, NUMBERS),
        (
            CLEAN.replace("count", "mass"),
            "2 and 3.*rename_duplicates=True",
            {"rename_duplicates": True},
            NUMBERS,
        ),
        (
            'x,y\n"1,234",1\n"2,500",2\n',
            '"1,234" is ambig',
            {"decimal": ","},
            [[1.234, 1], [2.5, 2]],
        ),
        ("x;y\n1,234;1\n2,500;2\n", 'thousands=","', {"thousands": ","}, [[1234, 1], [2500, 2]]),
        ("x;y\n1.234;1\n845;2\n", "row 2.*thousands=", {"thousands": "."}, [[1234, 1], [845, 2]]),
        ("x\ty\n1.234\t1\n845\t2\n", "decimal=", {"decimal": "."}, [[1.234, 1], [845, 2]]),
        ('x,y\n1.2,1\n"1,234",2\n', "row 3.*only cell", {"thousands": ","}, [[1.2, 1], [1234, 2]]),
        (
            "x,y\n1,2\n3\n4,5\n",
            "row 3, has 1 cell,",
            {"pad_rows": True},
            [[1, 2], [3, NAN], [4, 5]],
        ),
        (CLEAN + "e,1,5,2,3\n", "row 6, has 5 cells", {"drop_rows": 6}, NUMBERS),
        ("x,y\n1,2\n<LOD,3\n4,5\n", 'na="<LOD"', {"na": "<LOD"}, [[1, 2], [NAN, 3], [4, 5]]),
        ("x,y\n1,2\n2b,3\n4,5\n", 'text="x"', {"text": "x"}, [[2], [3], [5]]),
    ],
)
def test_an_ambiguous_file_names_the_flag_that_settles_it(read, content, words, options, expected):
    with pytest.raises(FileError, match=words):
        read(content)
    assert_array_equal(numbers(read(content, **options)), expected)


@pytest.mark.parametrize("cell", ["approx 2.4", "2..4", "1.2.3", "0x1F", '"2,4"', "12%", "10²"])
@pytest.mark.parametrize("row", [4, 6, 8])
def test_one_bad_cell_is_named_by_its_row_in_the_file(read, cell, row):
    lines = ["Title", "", "id,ash,hue", "a,2.5,1", "", "b,2.1,2", "c,2.2,3", "d,2.3,5"]
    lines[row - 1] = f"z,{cell},1"
    with pytest.raises(FileError, match=f't.csv, row {row}, column "ash": ".*" is not a number'):
        read("\n".join(lines))


def test_a_wrong_thousands_mark_never_reads_one_and_a_half_as_fifteen(read):
    with pytest.raises(FileError, match=r'"1\.5" is not a number'):
        read("x;y\n1.5;2\n2.5;3\n3.5;1\n", thousands=".")


def test_a_column_that_is_mostly_below_the_limit_of_detection_is_not_a_category(read):
    with pytest.raises(FileError, match=r'"<0\.1" is not a number'):
        read("x,y\n" + "<0.1,1\n" * 8 + "0.4,2\n0.7,3\n")


def test_missing_spellings_and_codes(read):
    spellings = ["", "NA", "n/a", "NaN", "null", "None", "-", ".", "?", "#DIV/0!", "-999.0"]
    frame = read("x,y\n1.5,0\n" + "".join(f"{each},1\n" for each in spellings), na=-999)
    assert_array_equal(frame["x"], [1.5] + [NAN] * len(spellings))
    assert '"#DIV/0!"' in notes(frame)


def test_identifiers_and_categories_survive(read):
    content = (
        "id,region,dose,barcode,x\n001,NA,None,12345678901234567890,1\n"
        "002,EU,High,12345678901234567891,2\n010,NA,,12345678901234567892,3\n"
    )
    frame = read(content)
    assert list(frame["id"]) == ["001", "002", "010"]
    assert list(frame["region"]) == ["NA", "EU", "NA"]
    assert list(frame["dose"].fillna("gap")) == ["None", "High", "gap"]
    assert frame["barcode"][2] == "12345678901234567892"
    overruled = read(content, numeric="id", na="NA")
    assert list(overruled["id"]) == [1, 2, 10]
    assert list(overruled["region"].isna()) == [True, False, True]


def test_graded_levels_are_a_category_and_the_note_says_so(read):
    frame = read("doors,x\n" + "2,1\n4,2\n5+,4\n" * 5)
    assert set(frame["doors"]) == {"2", "4", "5+"}
    assert "doors" in notes(frame)
    assert '"mg"' in notes(read("dose,x\n10 mg,1\n2.5 mg,2\n"))


@pytest.mark.parametrize(
    ("content", "labels"),
    [
        ('"","x","y"\n"Fiat 128",1.5,2\n"Valiant",3,NA\n', ["Fiat 128", "Valiant"]),
        ('"x" "y"\n"Fiat 128" 1.5 2\n"Valiant" 3 NA\n', ["Fiat 128", "Valiant"]),
        ('"x"\t"y"\n"1"\t1.5\t2\n"2"\t3\tNA\n', ["1", "2"]),
        ('"";"x";"y"\n"1";1,5;2\n"2";3;NA\n', ["1", "2"]),
        (",x,y\n7,1.5,2\n3,3,\n", ["7", "3"]),
    ],
)
def test_row_names_from_r_and_pandas_are_labels(read, content, labels):
    frame = read(content)
    assert list(frame.columns) == ["row", "x", "y"]
    assert list(frame["row"]) == labels
    assert_array_equal(numbers(frame), [[1.5, 2], [3, NAN]])


@pytest.mark.parametrize(
    ("content", "first_names", "n_rows"),
    [
        (BODY, ["V1", "V2"], 4),
        ("A title\n" + BODY, ["V1", "V2"], 4),
        ("1,2,3\n4,5,7\n2,9,1\n", ["V1", "V2"], 3),
        ("1,5;2,5\n3,5;4,25\n", ["V1", "V2"], 2),
        (",2,,\n4,5,7,1\n2,9,1,3\n", ["V1", "V2"], 3),
        ("5.1,3.5,setosa\n4.9,3,setosa\n", ["V1", "V2"], 2),
        ("y,n,y\nn,n,y\ny,y,n\n", ["V1", "V2"], 3),
        ("hair,eye\nred,blue\nred,brown\n", ["hair", "eye"], 2),
        ("Land,1990,2000,2015\nPeru,1,2,3\nChad,4,5,6\n", ["Land", "1990"], 2),
        ("400,402,404,406,408\n.1,.3,.2,.5,.4\n.2,.1,.2,.6,.4\n", ["400", "402"], 2),
        ("sample,7.5,3.1\ns1,1,2\ns2,4,3\n", ["sample", "7.5"], 2),
        ("Probe,age,400,410,450\ns1,30,.1,.2,.1\ns2,41,.3,.2,.5\n", ["Probe", "age"], 2),
        ("0,1,2\n0.5,0.1,0.7\n0.2,0.9,0.3\n", ["0", "1"], 2),
        (",0,1\n0,5,3\n1,2,8\n2,4,4\n", ["0", "1"], 3),
        ("Wein,1,2,3\nA,5,3,4\nB,2,6,1\n", ["Wein", "1"], 2),
        ("id,Na,K\na,1,2\nb,3,5\n", ["id", "Na"], 2),
        ("#,x,y\n1,1,2\n2,3,5\n", ["#", "x"], 2),
        ("#OTU ID\tx\ty\na\t1\t2\nb\t3\t5\n", ["#OTU ID", "x"], 2),
        ("mass\n1.5\n2\n", ["mass"], 2),
        ("x,y\n1,2\n", ["x", "y"], 1),
    ],
)
def test_the_header_is_found_or_found_absent(read, content, first_names, n_rows):
    frame = read(content)
    assert (list(frame.columns[:2]), len(frame)) == (first_names, n_rows)
    assert ("Found no header" in notes(frame)) == (first_names[0] == "V1")


def test_the_header_can_be_given(read):
    assert list(read("1,2,3\n4,5,7\n", header=1).columns) == ["1", "2", "3"]
    assert len(read("1990,2000\n4,5\n6,9\n", header=0)) == 3


@pytest.mark.parametrize(
    "form",
    [
        "%Y-%m-%d",
        "%Y-%m-%dT%H:%M:%S",
        "%d/%m/%Y",
        "%m/%d/%Y %H:%M",
        "%d.%m.%Y",
        "%d %b %Y",
        "%Y%m%d",
    ],
)
def test_dates(read, form):
    dates = pd.to_datetime(["2024-02-01", "2024-01-31"])
    frame = read("date,x\n" + "".join(f"{date:{form}},1\n" for date in dates) + "NA,2\n")
    assert list(frame["date"][:2]) == list(dates)
    assert frame["date"].isna()[2]


def test_day_and_month_are_never_guessed(read):
    content = "when,x\n01/02/2024,1\n03/04/2024,2\n"
    assert read(content)["when"][0] == "01/02/2024"
    assert "date_format=" in notes(read(content))
    assert read(content, date_format="%d/%m/%Y")["when"][0] == pd.Timestamp("2024-02-01")


@pytest.mark.parametrize(
    "label", ["Duë Fîmâ-Gaçgögé", "冯冠根泪", "52 ℃, 7 µm, № 60", "δ¹³C ‰", "👨‍🔧"]
)
def test_utf_8_is_never_taken_for_another_encoding(read, label):
    assert set(read("id,x\n" + f'"{label}",1\n' * 20)["id"]) == {label}


def test_the_encoding_can_be_given(read):
    content = "образец,x\nМосква,1\n".encode("cp1251")
    assert read(content, encoding="cp1251")["образец"][0] == "Москва"
    with pytest.raises(FileError, match=r"row 3, is not valid utf-8.*encoding="):
        read("id,x\na,1\né,2\n".encode("cp1252"), encoding="utf-8")


def test_labels_that_look_alike_are_one_category(read):
    assert set(read("g,x\nCôte d,1\n Co\u0302te\xa0d ,2\n")["g"]) == {"Côte d"}
    assert set(read("g,x\nd'Or,1\nd’Or,2\nl’Est,4\n")["g"]) == {"d'Or", "l’Est"}


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("", "is empty"),
        ("\n,,\n", "is empty"),
        ("x,y\n", "no rows of data"),
        ("a,b,c\n1,5,2,5,3,5\n2,5,1,5,4,5\n", "row 2, has 6 cells"),
        ("x,y\n1,2\n3,4,odd\n5,6\n", "row 3, has 3 cells"),
        ("x,y\n1,2,\n3,4,odd\n5,6,\n", "row 3, has 3 cells"),
        ("n,x\n1,2\n2,5\n3,2\nMean,3\nSD,1.7\n", "drop_rows=.5, 6."),
        (CLEAN[:-5], "row 5.*truncated"),
        (CLEAN.replace("b,", '"b,'), "row 3, opens a quote"),
        ('x,y,note\n1,2,ok\n3,4,"open\n5,6,ok\n7,8,ok\n', "row 3, opens a quote"),
        ('x,y,note\n1,2,ok\n3,4,"open\n', "row 3, opens a quote"),
        ('x,y,note\n1,2,"a\n3,4,ok\n5,6,"b\n7,8,ok\n', "row 2, opens a quote"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-12], "truncated"),
        ("<html><table>", "web page"),
        ('{"x": [1, 2]}', "JSON"),
        (bytes(range(256)), "not text"),
    ],
    ids=repr,
)
def test_a_broken_file_is_named(read, content, words):
    with pytest.raises(FileError, match=f"t.csv.*{words}"):
        read(content)


@pytest.mark.parametrize(
    "options",
    [
        *({"sep": "ab"}, {"decimal": ";"}, {"decimal": ",", "thousands": ","}, {"header": -1}),
        *({"header": 99}, {"header": True}, {"drop_rows": 0}, {"encoding": "klingon"}),
        *({"format": "doc"}, {"text": "mas"}, {"sheet": "One"}, {"text": "id", "numeric": "id"}),
    ],
    ids=str,
)
def test_a_wrong_option_is_named(read, options):
    with pytest.raises(ParameterError, match=list(options)[-1]):
        read(CLEAN, **options)


def test_limits(read, monkeypatch):
    monkeypatch.setenv("KARHUNEN_MEMORY_MB", "1")
    with pytest.raises(LimitError, match=r"karhunen\.scan"):
        read("x,y\n" + "1.25,2.5\n" * 600_000)
    monkeypatch.setattr(input_file, "MAX_COLUMNS", 3)
    with pytest.raises(LimitError, match="4 columns"):
        read(CLEAN)
    monkeypatch.setattr(input_file, "MAX_LINE_CHARACTERS", 1000)
    with pytest.raises(LimitError, match="line of more than 1,000"):
        read("1" * 600_000)


def test_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(GERMAN.encode("utf-16"))))
    assert_array_equal(numbers(read_table("-")), NUMBERS)


@pytest.mark.parametrize("seed", range(16))
def test_random_tables_round_trip_across_pieces(read, tmp_path, small_pieces, seed):
    rng = np.random.default_rng(seed)
    sep, decimal = [(",", "."), (";", ","), ("\t", "."), (",", ",")][seed % 4]
    X = rng.normal(size=(120, 4)) * 10.0 ** rng.integers(-8, 9, 4)
    X[:, 3] = rng.integers(-50, 5000, 120)
    X[:, :3][rng.random((120, 3)) < 0.1] = NAN
    labels = [f"s{i}" + rng.choice(["", " é", ',;"x"', "\nb"]) for i in range(120)]
    text = io.StringIO()
    writer = csv.writer(text, delimiter=sep)
    writer.writerow(["label", *"abcd"])
    for label, row in zip(labels, X.tolist(), strict=True):
        cells = [repr(x).replace(".", decimal).replace("nan", "NA") for x in row[:3]]
        writer.writerows([[label, *cells, int(row[3])]] + [[]] * int(rng.random() < 0.05))
    frame = read(text.getvalue())
    assert list(frame["label"]) == labels
    assert frame["d"].dtype == np.int64
    assert_array_equal(numbers(frame), X)
    assert_array_equal(scan(tmp_path / "t.csv").collect().values, X)


def test_what_comes_late_in_a_long_file_counts_as_much(read, small_pieces):
    start = "n,m,x\n" + "".join(f"{100 + i},{i % 7},{i}.25\n" for i in range(300))
    frame = read(start + "1.5,3,NA\n")
    assert_array_equal(frame.iloc[-1], [1.5, 3, NAN])
    assert list(frame.dtypes) == [float, np.int64, float]
    frame.iloc[0, 0] = 0  # The columns are writable.
    assert read(start + '5,3,"1,234.5"\n')["x"].iloc[-1] == 1234.5
    assert read(start + "007,3,1\n")["n"].iloc[-1] == "007"
    with pytest.raises(FileError, match='row 302, column "m"'):
        read(start + "5,x,1\n")


@pytest.mark.parametrize("cell", ["oops", "0x1F", "2;5", '"2,5"'])
def test_a_bad_cell_in_the_middle_of_a_long_file_is_named(read, tmp_path, small_pieces, cell):
    rows = "NA,3,0.25\nEU,NA,1.5\n" * 100
    frame = read("region,n,x\n" + rows + ",,\n" + rows)
    assert list(frame["region"]) == ["NA", "EU"] * 200
    assert_array_equal(numbers(frame), [[3, 0.25], [NAN, 1.5]] * 200)
    column, row = ("x", f"EU,1,{cell}") if "," in cell else ("n", f"EU,{cell},1")
    with pytest.raises(FileError, match=f'row 202, column "{column}"'):
        read(f"region,n,x\n{rows}{row}\n{rows}")
    with pytest.raises(FileError, match=f'row 202, column "{column}"'):
        scan(tmp_path / "t.csv").collect()


def test_every_option_is_a_keyword():
    options = {field.name: field.default for field in fields(ReadOptions) if field.compare}
    for function, lacks in (
        (read_table, {"chromosomes"}),
        (scan, {"sheet", "date_format", "levels"}),
    ):
        _, *keywords = inspect.signature(function).parameters.values()
        assert {k.name: k.default for k in keywords} == {
            k: options[k] for k in options.keys() - lacks
        }


def test_imports_stay_light():
    script = (
        "import sys, karhunen._files.reading.options; assert 'numpy' not in sys.modules; "
        "import karhunen._files.scan; assert 'sklearn' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("name", ["T (°C)", "Zn µg/L"])
def test_western_units_are_not_taken_for_korean(tmp_path, name):
    (path := tmp_path / "units.csv").write_bytes(f"{name},pH\n1,2\n3,5\n".encode("cp1252"))
    assert read_table(path).columns[0] == name


@pytest.mark.parametrize("has_header", [True, False])
def test_a_survey_whose_columns_are_named_after_their_answers(tmp_path, has_header):
    tea = dataset("tea")
    tea.to_csv(tmp_path / "tea.csv", index=False, header=has_header)
    assert_array_equal(read_table(tmp_path / "tea.csv"), tea)


@pytest.mark.parametrize("sep", [" ", "\t"])
@pytest.mark.parametrize("places", [(10, 30), (10, 11), (0, 99), (50,)])
@pytest.mark.parametrize("word", ['"', '"open'])
def test_a_word_may_be_a_quote_mark(tmp_path, sep, places, word):
    words = [word if number in places else f"w{number}" for number in range(100)]
    rows = np.random.default_rng(3).normal(size=(100, 8)).round(4)
    lines = (sep.join([each, *map(str, row)]) for each, row in zip(words, rows, strict=True))
    (path := tmp_path / "vectors.txt").write_text("\n".join(lines))
    assert read_table(path)["V1"].tolist() == words
    assert_array_equal(scan(path).collect().values, rows)


@pytest.mark.parametrize(
    "text",
    [
        'id,a,b\nu,1,2\n"v,3,4\nw",5,6\nx,7,8\n',
        'a,id\n1,u\n2,"v\n3,w\n4,x"\n5,y\n',
        'a b id\n1 2 u\n3 4 "\n5 6 "\n7 8 x\n',
    ],
)
def test_rows_between_stray_quotes_are_never_lost(tmp_path, text):
    (path := tmp_path / "t.csv").write_text(text)
    with pytest.raises(FileError, match="row 3, opens a quote"):
        read_table(path)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"SQLite format 3\0" + bytes(99), "an SQLite database"),
        (np.random.default_rng(0).normal(size=200).tobytes(), "a binary file"),
        (np.arange(200.0).tobytes(), "a binary file"),
        (np.arange(200, dtype="i4").tobytes(), "a binary file"),
        (b"\xd0\xcf\x11\xe0" + bytes(600) + "EncryptedPackage\0".encode("utf-16-le"), "a password"),
    ],
    ids=["sqlite", "noise", "doubles", "integers", "locked xlsx"],
)
def test_a_binary_file_is_not_blamed_on_its_encoding(tmp_path, content, words):
    (path := tmp_path / "rows.dat").write_bytes(content)
    with pytest.raises(FileError, match=words):
        read_table(path)


def test_plain_english_is_no_code_page(tmp_path):
    (path := tmp_path / "t.csv").write_text("a,b,Remarks\n" + "1.5,2,checked\n" * 20)
    assert read_table(path).attrs["notes"] == []


@pytest.mark.parametrize("heading", ["°C", "£", "€ each", "± 2", "½ life", "µg/L", "“x”", "année"])
def test_windows_1252_is_read_without_a_flag(tmp_path, heading):
    (path := tmp_path / "t.csv").write_bytes(f"{heading},b\n1.5,2\n2.5,3\n".encode("cp1252"))
    assert list(read_table(path).columns) == [heading, "b"]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (
            '지역,인구,가구\n가,"1,395","1,477"\n나,869,"1,070"\n다,"2,153","1,382"\n',
            [[1395, 1477], [869, 1070], [2153, 1382]],
        ),
        ("x,y\n110.50M,1\n1.04B,2\n980.00K,4\n", [[110.5e6, 1], [1.04e9, 2], [980e3, 4]]),
        ("reading_id,x\n319,1\n320a,2\n321,4\n322,8\n323,3\n", [[1], [2], [4], [8], [3]]),
    ],
)
def test_numbers_as_they_are_published(read, content, expected):
    assert_array_equal(numbers(read(content)), expected)


@pytest.mark.parametrize(
    "heading",
    [
        "지역,2020,2020,2021,2021\n지역,인구,가구,인구,가구",
        "지역,2020,,2021,\n,인구,가구,인구,가구",
        "A title\n\n,2020,,2021,\n지역,인구,가구,인구,가구",
    ],
)
def test_two_rows_of_headings_are_joined(read, heading):
    frame = read(heading + "\n가,10,4,12,5\n나,31,9,28,8\n다,7,2,9,3\n라,55,20,51,19\n")
    assert list(frame.columns) == ["지역", "2020 인구", "2020 가구", "2021 인구", "2021 가구"]
    assert frame.iloc[0].tolist() == ["가", 10, 4, 12, 5]


def test_a_dash_is_zero_among_tallies_and_missing_among_ratings(read):
    rng = np.random.default_rng(0)
    for values, means_none in (
        (rng.poisson(1.2, (80, 4)) / 10, True),
        (rng.integers(0, 6, (80, 4)), False),
    ):
        content = pd.DataFrame(values).add_prefix("x").replace(0, "-").to_csv(index=False)
        blanks = np.where(values == 0, np.nan, values)
        assert_array_equal(numbers(read(content)), values if means_none else blanks)
        assert_array_equal(numbers(read(content, zero="-")), values)
        assert_array_equal(numbers(read(content, na="-")), blanks)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("##fileformat=VCFv4.2\n#CHROM\tPOS\tID\tREF\n1\t100\tv1\tG\n", "VCF.*plink2"),
        (
            "%%MatrixMarket matrix coordinate integer general\n3 2 2\n1 1 5\n3 2 1\n",
            "Matrix Market",
        ),
    ],
)
def test_a_file_that_is_no_table_is_not_read_as_one(read, content, words):
    with pytest.raises(FileError, match=words):
        read(content)


@pytest.mark.parametrize(
    ("heading", "last"),
    [
        ("town,people,,homes,\n,2020,2021,2020,2021", "homes 2021"),
        ("year,a,a,b,b\nkind,x,y,x,y\ntown,,,,", "b y"),
        (",east,,,\n,a,,b,\ntown,x,y,x,y", "b y"),
    ],
)
def test_other_stacks_of_headings(read, heading, last):
    frame = read(heading + "\nA,10,4,12,5\nB,31,9,28,8\nC,7,2,9,3\nD,55,20,51,19\n")
    assert (frame.columns[0], frame.columns[-1], len(frame)) == ("town", last, 4)


def test_a_dash_stays_missing_in_a_column_far_from_zero(read):
    rng = np.random.default_rng(1)
    table = (
        pd.DataFrame(rng.poisson(1.2, (80, 3)) / 10)
        .add_prefix("x")
        .assign(ph=np.r_[0, rng.normal(7, 0.3, 79).round(1)])
    )
    assert read(table.replace(0, "-").to_csv(index=False)).isna().sum().tolist() == [0, 0, 0, 1]


def test_a_bare_number_that_suits_decimals_does_not_make_thousands(read):
    with pytest.raises(FileError, match="ambiguous"):
        read("x\ty\n101,395\t1\n100\t2\n99,871\t4\n")


@pytest.mark.parametrize(("sep", "decimal"), [(",", "."), (";", ",")])
@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_NONNUMERIC])
def test_very_wide_rows_of_every_kind_of_column(tmp_path, monkeypatch, sep, decimal, quoting):
    monkeypatch.setattr(regular, "_WIDEST", 100)
    monkeypatch.setattr(delimited, "PIECE_CHARACTERS", 20_000)
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(90, 700)).round(4)).add_prefix("x")
    table = table.astype(dict.fromkeys(table.columns[100:300], int))
    table["x400"] = (1 + rng.random(90)).round(3)  # Such as 1.234, which could be thousands.
    table.iloc[::7, 500], table.iloc[80, 699] = np.nan, np.nan
    table = table.copy()  # In few blocks.
    table.insert(0, "name", [f"a{sep}b" if i == 50 else f"s{i}" for i in range(90)])
    table.insert(350, "code", [f"{i:04}" for i in range(90)])
    table.to_csv(path := tmp_path / "t.csv", sep=sep, decimal=decimal, index=False, quoting=quoting)
    pd.testing.assert_frame_equal(read_table(path), table, check_dtype=False)
    assert read_table(path)["x100"].dtype == np.int64

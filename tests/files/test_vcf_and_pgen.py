import gc
import gzip
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from bed_reader import to_bed

import karhunen as kh
from karhunen._files import vcf
from karhunen.errors import DataError, FileError, KarhunenWarning

cyvcf2, pgenlib = pytest.importorskip("cyvcf2"), pytest.importorskip("pgenlib")
N, P = 30, 160
SAMPLES = [f"s{i}" for i in range(N)]
SITES = pd.DataFrame({"chrom": np.repeat(["1", "2"], P // 2), "pos": np.tile(range(1, 81), 2)})
SITES = SITES.assign(id=[f"rs{j}" for j in range(P)], ref="A", alt=np.resize(["G", "C"], P))


def write_vcf(path, lines, samples=SAMPLES):
    head = ["##fileformat=VCFv4.2", '##FORMAT=<ID=GT,Number=1,Type=String,Description="">']
    head += [f"##contig=<ID={x}>" for x in dict.fromkeys(line.split()[0] for line in lines)]
    head.append("\t".join("#CHROM POS ID REF ALT QUAL FILTER INFO FORMAT".split() + samples))
    rows = ["\t".join([*x[:5], ".", ".", ".", "GT", *x[5:]]) for x in map(str.split, lines)]
    Path(path).write_text("\n".join([*head, *rows, ""]))
    return path


def lines_of(X, sites=SITES):
    calls = np.array(["0/0", "1|0", "1/1", "./."])[np.nan_to_num(X.T, nan=3).astype(int)]
    return [" ".join([*map(str, x), *row]) for x, row in zip(sites.values, calls, strict=True)]


def converted(path, target, mode):
    reader = cyvcf2.VCF(path)
    writer = cyvcf2.Writer(target, reader, mode)
    for record in reader:
        writer.write_record(record)
    writer.close()


def write_pgen(X):
    with pgenlib.PgenWriter(b"c.pgen", N, P, False) as writer:
        writer.append_biallelic_batch(np.nan_to_num(X.T, nan=-9).astype(np.int8, order="C"))
    text = SITES.to_csv(sep="\t", header=False, index=False, lineterminator="\n")
    Path("c.pvar").write_text("##source=test\n#CHROM\tPOS\tID\tREF\tALT\n" + text)
    Path("c.psam").write_text("\n".join(["#IID", *SAMPLES]))


@pytest.fixture
def calls(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(vcf, "_MOST_AT_ONCE", 7)
    (tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temporary"))
    rng = np.random.default_rng(0)
    X = rng.binomial(2, rng.uniform(0.1, 0.9, (3, P))[np.arange(N) % 3]).astype(float)
    X[rng.random(X.shape) < 0.03] = np.nan
    names = ["chromosome", "bp_position", "sid", "allele_2", "allele_1"]
    to_bed("c.bed", X, {"iid": SAMPLES, **SITES.set_axis(names, axis=1).to_dict("list")})
    write_vcf("c.vcf", lines_of(X))
    write_pgen(X)
    return X


@pytest.fixture
def model(calls):
    return kh.load(kh.save(kh.PCA(2, scale="binomial", missing="mean").fit(kh.scan("c.bed")), "m"))


def test_every_format_gives_the_answer_of_the_bed(calls, run):
    Path("plain.vcf.gz").write_bytes(gzip.compress(Path("c.vcf").read_bytes()))
    Path("windows.VCF").write_bytes(
        Path("c.vcf").read_bytes().replace(b"\n", b"\r\n") + b"\r\n" * 3
    )
    converted("c.vcf", "c.vcf.gz", "wz")
    converted("c.vcf", "c.bcf", "wb")
    for name in ("c.vcf", "windows.VCF", "plain.vcf.gz", "c.vcf.gz", "c.bcf", "c.pgen"):
        source = kh.scan(name)
        np.testing.assert_array_equal(source.collect().values, calls)
        np.testing.assert_array_equal(source.calls.read_samples(np.arange(N)), calls)
        assert source.columns == list(SITES["id"])
    for name in ("c.bed", "c.bcf", "c.pgen"):
        run("reduce", name, f"{name}.csv", "-k", 2)
        assert Path(f"{name}.csv").read_text() == Path("c.bed.csv").read_text()
    assert (
        "is an input"
        in run("reduce", "c.pgen", "o.csv", "-k", 2, "--save", "c.psam", fails=True).err
    )
    del source
    gc.collect()
    assert not list(Path("temporary").iterdir())


def test_calls_of_every_kind(calls):
    lines = ["chr1 5 . A G 0|1 1 ./1 0", "chr1 6 . A . 0 0 . 0", "chr1 7 x A G,T 0/1 1/2 2/2 0/0"]
    lines += ["chr1 8 y A C,<NON_REF> 1/1 0/2 0/. 0/1", "chrX 9 z A G 0 1 0/1 1/1"]
    source = kh.scan(write_vcf("k.vcf", lines, [*"abcd"]))
    expected = [[1, 2, np.nan, 0], [0, 0, np.nan, 0], [2, np.nan, np.nan, 1]]
    np.testing.assert_array_equal(source.collect().values.T, expected)
    assert source.columns == ["chr1:5:A:G", "chr1:6:.:A", "y"]
    for words in ('1 variant on "chrX"', "1 site with over two", "2 half-missing calls"):
        assert words in " ".join(source.notes)


def test_variants_are_found_by_position_and_alleles(calls, model):
    expected = model.transform(kh.scan("c.bed"))
    sites, X = SITES.assign(id=".", chrom="chr" + SITES["chrom"]), calls.copy()
    sites.loc[:40, ["ref", "alt"]] = sites.loc[:40, ["alt", "ref"]].to_numpy()
    X[:, :41] = 2 - X[:, :41]
    sites.loc[100:, "id"] = SITES["id"]
    lines = lines_of(X, sites)
    site, own = lines[50].split()[:4], " ".join(lines[50].split()[5:])
    lines[50] = " ".join([*site, "T,G", own.replace("1", "2")])
    decoys = lines_of(
        X[::-1], sites.assign(id=".", ref="A", alt="AT")
    )  # Others at the same places.
    found = model.transform(kh.scan(write_vcf("new.vcf", decoys + lines[::-1])))
    np.testing.assert_array_equal(found, expected)
    with pytest.raises(DataError, match="knows no positions"):
        model._with_schema(loci=None).transform(kh.scan(write_vcf("new.vcf", lines[:99])))
    np.testing.assert_array_equal(
        model._with_schema(loci=None).transform(kh.scan("c.vcf")), expected
    )


def test_neither_another_build_nor_counted_names_mislead(calls, model):
    expected = model.transform(kh.scan("c.bed"))
    counted = lines_of(calls, SITES.assign(id=np.roll(SITES["id"], 2)))
    np.testing.assert_array_equal(model.transform(kh.scan(write_vcf("n.vcf", counted))), expected)
    moved = lines_of(calls, SITES.assign(pos=SITES["pos"] + 2))
    np.testing.assert_array_equal(model.transform(kh.scan(write_vcf("n.vcf", moved))), expected)
    with pytest.warns(KarhunenWarning, match='1 is not in the file.*"rs9"'):
        model.transform(kh.scan(write_vcf("n.vcf", moved[:9] + moved[10:])))
    unnamed = lines_of(calls, SITES.assign(id=".", alt=np.resize([*"GTT"], P)))
    with pytest.raises(DataError, match="positions on the same build"):
        model.transform(kh.scan(write_vcf("n.vcf", unnamed)))


def test_the_companions_of_a_pgen(calls):
    with pa.output_stream("c.pvar.zst") as file:
        file.write(Path("c.pvar").read_bytes())
    Path("c.pvar").unlink()
    rows = [f"f{i}\ts{i}\t{'MF'[i % 2]}\t{'ABC'[i % 3]}\t{i or 'NA'}" for i in range(N)]
    Path("c.psam").write_text("\n".join(["#FID\tIID\tSEX\tPopulation\tage", *rows]))
    about = kh.scan("c.pgen").about_rows
    assert about.loc["s4"].tolist() == ["f4", "male", "B", 4]
    Path("c.psam").write_text(Path("c.fam").read_text())
    pd.testing.assert_frame_equal(kh.scan("c.pgen").about_rows, kh.scan("c.bed").about_rows)


def test_a_pgen_with_several_alleles(calls, model):
    pairs = np.repeat(np.nan_to_num(calls.T, nan=-9), 2, axis=1)
    pairs = np.where(pairs < 0, -9, pairs > np.tile([1, 0], N)).astype(np.int32, order="C")
    with pgenlib.PgenWriter(b"c.pgen", N, P, False, 3) as writer:
        writer.append_alleles(np.where(pairs[0] == 1, 2, pairs[0]), allele_ct=3)
        writer.append_alleles_batch(pairs[1:])
    Path("c.pvar").write_text(Path("c.pvar").read_text().replace("A\tG", "A\tT,G", 1))
    np.testing.assert_array_equal((source := kh.scan("c.pgen")).collect().values, calls[:, 1:])
    np.testing.assert_array_equal(model.transform(source), model.transform(kh.scan("c.bed")))


@pytest.mark.parametrize(
    ("name", "change", "words"),
    [
        ("c.vcf", lambda x: x[:-30], "record 160, after 2:79, is blank, truncated"),
        ("c.vcf", lambda x: x[: x.rindex(b"\tGT")], "record 160"),
        (
            "c.vcf",
            lambda x: x.replace(b"1/1", b"1/2", 1),
            "1:1: sample .* an allele that ALT lacks",
        ),
        ("c.vcf", lambda x: x.replace(b"1/1", b"1/1/0", 1), "over two copies"),
        ("c.vcf", lambda x: x.replace(b"\ts1\t", b"\ts0\t"), "different name for each"),
        ("c.vcf", lambda x: x[: x.index(b"1\t1\t")], "no variants"),
        ("c.vcf", lambda x: b"a,b\n1,2\n", "cannot be read as VCF"),
        ("c.vcf", lambda x: gzip.compress(x)[:-200], "truncated|cannot be read"),
        ("c.vcf.gz", lambda x: x[:-28], "lacks bgzip's last block"),
        ("c.pgen", lambda x: x[:-40], "damaged"),
        ("c.psam", lambda x: x[:-4], "of another file"),
        ("c.pvar", lambda x: x[: x.index(b"2\t80")], "of another file"),
        ("c.psam", lambda x: x + b" x", "the line of s29 has 2"),
    ],
)
def test_bad_files_are_named_and_leave_nothing(calls, name, change, words):
    converted("c.vcf", "c.vcf.gz", "wz")
    Path(name).write_bytes(change(Path(name).read_bytes()))
    with pytest.raises(FileError, match=words) as caught:
        kh.scan(name if "vcf" in name else "c.pgen")
    assert name in str(caught.value)
    assert not list(Path("temporary").iterdir())

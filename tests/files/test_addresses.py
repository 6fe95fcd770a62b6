"""Addresses are read as files are, and their credentials go nowhere but to the server."""

import base64
import gc
import shutil
import tempfile
import threading
import traceback
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import fsspec
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import karhunen as kh
from karhunen._cli.main import main
from karhunen._sources.addresses import public_form
from karhunen.errors import FileError

X = np.random.default_rng(0).normal(size=(30, 3))
FRAME = pd.DataFrame(X, columns=list("abc"))
USER, QUERY = "SECRETann:SECRETword", "?sig=SECRET%2Fa%3D&mail=SECRET@x.org"
REQUESTS = []


class Handler(SimpleHTTPRequestHandler):
    def do_GET(self):
        REQUESTS.append(self.path)
        token = "Basic " + base64.b64encode(USER.encode()).decode()
        is_allowed = self.headers["Authorization"] == token and self.path.endswith(QUERY)
        if self.path.startswith("/private") and not is_allowed:
            self.send_error(403, f"Not for {self.path}")
        elif self.path.startswith("/cut"):
            self.send_response(200)
            self.send_header("Content-Length", "1000")
            self.end_headers()
            self.wfile.write(b"a,b\n1,2\n3,5\n")
        elif self.path.startswith("/get?"):
            self.path = "/private/" + self.path.partition("=")[2]
            super().do_GET()
        else:
            super().do_GET()

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    root = tmp_path_factory.mktemp("served")
    (private := root / "private").mkdir()
    FRAME.to_csv(private / "rows.csv", index=False)
    FRAME.to_parquet(private / "rows.parquet")
    np.save(private / "rows.npy", X)
    pd.DataFrame({"y": X @ [1, 2, 3]}).to_csv(private / "y.csv", index=False)
    (private / "bad.csv").write_text("a,b\n1,2\n3,4,5,6\n7,8\n")
    with zipfile.ZipFile(private / "rows.zip", "w") as archive:
        archive.write(private / "rows.csv", "rows.csv")
    FRAME.assign(site=np.repeat(["n", "s"], 15)).to_parquet(root / "set", partition_cols="site")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=root)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


def signed(host, name):
    return f"http://{USER}@{host}/private/{name}{QUERY}"


@pytest.mark.parametrize("name", ["rows.csv", "rows.parquet", "rows.npy", "rows.zip"])
def test_an_address_is_read_as_its_file_is(name, host):
    address = "zip://rows.csv::simplecache::" * name.endswith("zip") + signed(host, name)
    assert_allclose(frame := kh.read_table(address), X)
    assert_allclose((source := kh.scan(address)).collect().values, X)
    assert "SECRET" not in repr((frame.attrs, source, source.notes, source.paths))


def test_a_scan_fetches_once_and_leaves_nothing_behind(host, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    REQUESTS.clear()
    source = kh.scan(signed(host, "rows.csv")).select([0, 1])
    gc.collect()
    assert_allclose(kh.PCA().fit_transform(source), kh.PCA().fit_transform(X[:, :2]))
    del source
    gc.collect()
    assert (len(REQUESTS), list(tmp_path.iterdir())) == (1, [])


def test_folders_and_patterns(host, tmp_path):
    memory = fsspec.filesystem("memory")
    for name, rows in (("part-2.csv", FRAME[:10]), ("part-10.csv", FRAME[10:])):
        memory.pipe(f"/{tmp_path.name}/{name}", rows.to_csv(index=False).encode())
    for below in ("", "/part-*.csv"):
        assert_allclose(kh.read_table(f"memory://{tmp_path.name}{below}"), X)
    frame = kh.read_table(f"http://{host}/set/")
    assert_allclose(frame[list("abc")], X)
    assert frame["site"].tolist() == ["n"] * 15 + ["s"] * 15
    memory.pipe(f"/{tmp_path.name}/other.npy", b"")
    with pytest.raises(FileError, match=f"The folder memory://{tmp_path.name} holds"):
        kh.scan(f"memory://{tmp_path.name}")
    memory.rm(f"/{tmp_path.name}", recursive=True)


def test_a_local_address_is_still_never_written_over(tmp_path, capsys):
    FRAME.to_csv(path := tmp_path / "my rows.csv", index=False)
    assert_allclose(kh.read_table(path.as_uri()), X)
    assert main(["reduce", path.as_uri(), str(path), "-k", "2"]) == 1
    assert "is an input" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("address", "message"),
    [
        ("http://{user}@{host}/private/rows.csv?sig=SECRET", r"rows.csv cannot .* 403 Forbidden"),
        ("http://{user}@{host}/none.csv{query}", r"none.csv cannot .* no such file"),
        ("http://{user}@{host}/cut.csv{query}", r"cut.csv cannot .* broke off"),
        ("http://{user}@{host}/private/bad.csv{query}", r"bad.csv, row 4"),
        (
            "zip://x.csv::simplecache::http://{user}@{host}/private/rows.zip{query}",
            "x.csv.* cannot",
        ),
        ("nothing://{user}@{host}/rows.csv{query}", r"nothing://.*rows.csv cannot"),
    ],
)
def test_a_failure_names_the_file_and_the_cause_alone(address, message, host, tmp_path, capsys):
    address = address.format(user=USER, host=host, query=QUERY)
    with pytest.raises(FileError, match=message) as caught:
        kh.read_table(address)
    assert "SECRET" not in "".join(traceback.format_exception(caught.value))
    assert "SECRET" not in repr(caught.value.__context__)
    for more in (["-k", "2"], ["-k", "2", address], ["-k", address]):
        assert main(["reduce", address, str(tmp_path / "out.csv"), *more]) != 0
    assert "SECRET" not in "".join(capsys.readouterr())
    assert not list(tmp_path.iterdir())


def test_no_output_holds_credentials(host, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows, y = signed(host, "rows.csv"), signed(host, "y.csv")
    outputs = "--report r.html --out t.xlsx --save m.npz --json".split()
    assert main(["pcr", rows, f"--y={y}", "-k", "2", *outputs]) == 0
    assert main(["apply", "m.npz", rows, "--out", "p.csv"]) == 0
    assert "karhunen pcr rows.csv --y=y.csv" in (tmp_path / "r.html").read_text("utf-8")
    for name in ("t.xlsx", "m.npz"):
        shutil.unpack_archive(name, name[0], "zip")
    for path in filter(lambda path: path.is_file(), tmp_path.rglob("*")):
        assert b"SECRET" not in path.read_bytes().replace(b"\0", b"")
    assert "SECRET" not in "".join(capsys.readouterr())


def test_addresses_that_differ_only_in_their_queries_stay_apart(host, tmp_path):
    rows, y = (f"http://{host}/get?name={name}" for name in ("rows.csv", "y.csv"))
    assert main(["pcr", rows, "--y", y, "-k", "3", "--save", str(tmp_path / "m.npz")]) == 0
    assert_allclose(kh.load(tmp_path / "m.npz").predict(FRAME).ravel(), X @ [1, 2, 3])


@pytest.mark.parametrize("password", ["x", "p@ss", "a/b+c", "12/3", "a?b", "a#b", "a@b/c", "a::b"])
@pytest.mark.parametrize("end", ["", "?a=b@c/d", "#token=x", ";session=x", "?a=x::b://y"])
def test_the_public_form_is_the_place_alone(password, end):
    for chain in ("", "zip://a.csv::", "simplecache::"):
        address = f"{chain}https://ann:{password}@host:80/a.zip{end}"
        assert public_form(address) == f"{chain}https://host:80/a.zip"

"""The workbench answers only its own page, reads only what it is given, and leaves nothing."""

import os
import stat
import sys
import time
from functools import partial
from importlib.metadata import entry_points
from urllib.parse import urlsplit

import psutil
import pytest
from serving import served
from truth import DATA

from karhunen._app import uploads

pytestmark = pytest.mark.long
SHEET = (DATA / "lab_sheet.csv").read_bytes()


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with served(tmp_path_factory.mktemp("app"), "--no-browser", DATA / "lab_sheet.csv") as server:
        server.until(lambda page: "178 rows and 13 columns" in page)
        yield server


def wait_until(condition):
    for _ in range(1200):
        if condition():
            return
        time.sleep(0.05)
    raise AssertionError("It never happened.")


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE and process.num_threads() == 1
    except psutil.NoSuchProcess:
        return True


def test_it_listens_on_the_loopback_only(server):
    processes = [own := psutil.Process(server.process.pid), *own.children(recursive=True)]
    sockets = [each for process in processes for each in process.net_connections()]
    assert [x.laddr.ip for x in sockets if x.status == psutil.CONN_LISTEN] == ["127.0.0.1"]


@pytest.mark.parametrize("path", ["", "page/style.css", "runs/1/report", "act", "uploads/1?name=a"])
def test_every_request_needs_the_secret_the_host_and_the_origin(server, path):
    method = {"act": "POST", "uploads/1?name=a": "PUT"}.get(path, "GET")
    body, port = None if method == "GET" else '{"action": "quit"}', urlsplit(server.address).port
    wrong = [{"Host": f"example.test:{port}"}, {"Host": "127.0.0.1"}, {"Origin": "null"}]
    wrong += [{"Origin": "http://127.0.0.1:1"}, *[{"Origin": None}] * (method != "GET")]
    for headers in wrong:
        assert server.ask(path, method, body, **headers)[0] == 403
    for start in ("/", "/guess/", "/%C3%A9/", urlsplit(server.address).path[:-2] + "/"):
        assert server.ask(start + path, method, body)[0] == 403
    assert server.process.poll() is None


def test_the_page_may_load_nothing_from_elsewhere(server):
    status, _, headers = server.ask(Origin=None)
    assert status == 200
    assert headers["Content-Security-Policy"].startswith("default-src 'self';")
    assert "Set-Cookie" not in headers


@pytest.mark.parametrize("flag", ["samples", "test", "y"])
def test_an_option_cannot_name_a_file_that_was_not_given(server, tmp_path, flag):
    (private := tmp_path / "private.csv").write_bytes(SHEET.replace(b"alcohol", b"unseen"))
    server.act("method", values=["pls"])
    server.act("set", flag="y", values=["proline"])
    page = server.act("set", flag=flag, values=[str(private)])["page"] + server.at_rest()
    assert "among your files" in page or "nor one of your files" in page
    assert "unseen" not in page
    assert "among your files" in server.act("file", values=[str(private)])["page"]


@pytest.mark.parametrize("flag", ["out", "report", "save", "figures", "force", "netcdf"])
def test_no_option_says_where_to_write(server, flag):
    server.act("method", values=["eof"])
    assert "has no option" in server.act("set", flag=flag, values=["x"])["page"]


def test_an_upload_stays_in_the_private_folder(server):
    (folder,) = server.temporary.iterdir()
    assert os.name == "nt" or stat.S_IMODE(folder.stat().st_mode) == 0o700
    server.give(
        {"../up.csv": SHEET, "../../up.csv": SHEET, str(server.temporary / "up.csv"): SHEET}
    )
    for name in ("..\\..\\up.csv", "~", "-k.csv", "a[1] 표.csv"):
        server.give({name: SHEET})
        assert "178 rows and 13 columns" in server.at_rest(), name
    assert list(server.temporary.iterdir()) == [folder]
    assert not (folder / "up.csv").exists()


def test_too_large_a_file_is_refused_before_it_is_sent(server):
    assert uploads.LIMIT > 2**30
    status, text, _ = server.ask("uploads/0?name=big.csv", "PUT", Content_Length=uploads.LIMIT + 1)
    assert (status, f"up to {uploads.LIMIT_GB} GB" in text) == (413, True)
    assert not list(server.temporary.glob("*/upload-0"))


def test_a_run_keeps_its_file_when_another_takes_the_name(server):
    server.give({"same.csv": SHEET})
    server.act("set", flag="components", values=["2"])
    number = server.act("run")["pane"].removeprefix("run-")
    server.at_rest()
    server.give({"same.csv": b"\n".join(SHEET.splitlines()[:100])})
    assert "99 rows" in server.at_rest()
    for worker in server.workers():  # So that the result has to be made again.
        worker.kill()
        wait_until(partial(has_ended, worker))
    assert "178 rows and 13 columns were analysed. 2 comp" in server.ask(f"runs/{number}/report")[1]


def test_the_demo_needs_no_file(server):
    server.act("demo")
    page = server.at_rest()
    assert "<h2>wines.csv</h2>" in page
    assert "178 rows and 13 columns" in page


def test_a_further_file_does_not_replace_the_data(server):
    server.give({"twin.csv": SHEET})
    server.act("method", values=["monitor"])
    server.give({"twin.csv": b"\n".join(SHEET.splitlines()[:100])}, flag="check")
    page = server.at_rest()
    assert "178 rows and 13 columns" in page
    assert '<option value="other-twin.csv" selected>' in page


@pytest.mark.parametrize("how", ["quit", "terminate", "kill"])
def test_however_it_ends_nothing_is_left(tmp_path, how):
    if how != "quit" and os.name == "nt":
        pytest.skip("Windows has one way to end a process, and no word for it.")
    with served(tmp_path / "temporary", "--no-browser") as server:
        assert server.ask("uploads/1?name=a.csv", "PUT", SHEET)[0] == 204
        workers = server.workers()
        assert workers
        assert list(server.temporary.rglob("a.csv"))
        server.act("quit") if how == "quit" else getattr(server.process, how)()
        assert server.process.wait(60) == (-9 if how == "kill" else 0)
        wait_until(lambda: not list(server.temporary.iterdir()))
        wait_until(lambda: all(map(has_ended, workers)))


@pytest.mark.skipif(os.name == "nt", reason="BROWSER is split otherwise.")
def test_the_browser_gets_an_address_that_works_once(tmp_path):
    told = tmp_path / "told.txt"
    browser = f'{sys.executable} -c \'import sys; open("{told}", "w").write(sys.argv[1])\' %s'
    with served(tmp_path / "temporary", BROWSER=browser) as server:
        wait_until(lambda: told.exists() and told.read_text())
        entrance = urlsplit(told.read_text()).path
        assert entrance not in server.address
        assert server.ask(entrance)[2]["Location"] == server.address
        assert server.ask(entrance)[0] == 403


def test_a_double_click_has_an_entry():
    (entry,) = entry_points(group="gui_scripts", name="karhunen-app")
    assert callable(entry.load())

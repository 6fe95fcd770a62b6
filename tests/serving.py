"""The workbench as a user starts it, and requests to it without a browser."""

import http.client
import json
import os
import re
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from urllib.parse import quote, urlsplit

import psutil

_BATCHES = count(1)


@dataclass
class Server:
    process: subprocess.Popen
    address: str
    temporary: Path

    def ask(self, path="", method="GET", body=None, **headers):
        """Return the status, text and headers of the answer. A header of None is not sent."""
        place = urlsplit(self.address)
        headers = {"Origin": f"http://{place.netloc}"} | headers
        connection = http.client.HTTPConnection(place.netloc, timeout=120)
        path = path if path.startswith("/") else place.path + path
        headers = {name.replace("_", "-"): x for name, x in headers.items() if x is not None}
        connection.request(method, path, body, headers)
        answer = connection.getresponse()
        return answer.status, answer.read().decode(errors="replace"), answer.headers

    def act(self, action, **more):
        return json.loads(self.ask("act", "POST", json.dumps({"action": action, **more}))[1])

    def give(self, files, **more):
        batch = next(_BATCHES)
        for name, content in files.items():
            assert self.ask(f"uploads/{batch}?name={quote(name)}", "PUT", content)[0] == 204
        return self.act("add", batch=batch, **more)

    def until(self, is_ready):
        """Return the first version of the page of which something is true."""
        page = self.ask()[1]
        while not is_ready(page):
            version = re.search(r'data-version="(\d+)"', page)[1]
            earlier, page = page, self.ask(f"?since={version}")[1]
            assert page != earlier, page
        return page

    def at_rest(self):
        return self.until(lambda page: not re.search('aria-busy="true"|class="busy"', page))

    def workers(self):
        children = psutil.Process(self.process.pid).children(recursive=True)
        alive = (child for child in children if child.status() != psutil.STATUS_ZOMBIE)
        return [child for child in alive if "--multiprocessing-fork" in child.cmdline()]


@contextmanager
def served(temporary, *arguments, **environment):
    """Start the workbench, with a folder of its own for temporary files."""
    temporary.mkdir(exist_ok=True)
    places = dict.fromkeys(("TMPDIR", "TEMP"), str(temporary))
    command = [sys.executable, "-m", "karhunen", "app", *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=os.environ | places | environment, **pipes) as process:
        try:
            yield Server(process, process.stdout.readline().strip(), temporary)
        finally:
            process.terminate()
        said = process.stderr.read()
        assert "Traceback" not in said, said[-1500:]

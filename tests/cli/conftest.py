from types import SimpleNamespace

import pytest

from karhunen._cli.main import main


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Run the command in an empty folder, and check its status."""
    monkeypatch.chdir(tmp_path)

    def command(*arguments, fails=False):
        status = main([str(each) for each in arguments])
        out, err = capsys.readouterr()
        assert (status != 0) == fails, err
        return SimpleNamespace(out=out, err=err)

    return command

import pytest

from oddwatch.device.cli import main


@pytest.fixture
def oddwatch(capsys, tmp_path, monkeypatch):
    """Run a command in a scratch folder. Returns stdout, or the one error line if `fails`."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, fails=False):
        status = main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        assert status == (2 if fails else 0), err
        assert err.count("\n") == (1 if fails else 0), err
        return err if fails else out

    return run

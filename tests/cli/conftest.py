import shlex

import pytest
from click.testing import CliRunner

from onnxjit.cli import app


@pytest.fixture
def command(tmp_path, monkeypatch):
    """Runs a command line in an empty folder, checks its status, and returns what it printed."""
    monkeypatch.chdir(tmp_path)

    def run(line, status=0):
        result = CliRunner().invoke(app, shlex.split(line), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result.output

    return run

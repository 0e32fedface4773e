import json

import pytest


@pytest.fixture
def fit(cli):
    def run(*args):
        result = cli("fit", *args, "--json")
        assert result.exit_code == 0, result.stderr
        return json.loads(result.stdout)

    return run


@pytest.fixture
def refusal(cli):
    """The message with which a command refuses its input."""

    def run(*args):
        result = cli(*args)
        assert (result.exit_code, result.stdout) == (2, "")
        return result.stderr

    return run

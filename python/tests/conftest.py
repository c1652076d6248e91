import subprocess
import sys

import pytest

import essaim


@pytest.fixture(scope="session")
def coal(tmp_path_factory):
    """The paths of the coal example's model and data."""
    return essaim.example("coal", tmp_path_factory.mktemp("coal"))


@pytest.fixture(scope="session")
def run_command():
    """Runs the command line that the package bundles."""

    def run(*arguments):
        command = [sys.executable, "-c", "import sys, _essaim; sys.exit(_essaim.main())", *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)

    return run

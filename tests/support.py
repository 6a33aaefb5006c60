"""What tests share besides fixtures."""

import os
from pathlib import Path

import pytest
from click.testing import CliRunner

from searchjury_jobs.cli import main

ROOT = Path(__file__).resolve().parents[1]
DATA = Path(os.environ.get("SEARCHJURY_DATA", ROOT.parent / "shared" / "data"))


def public_data(name):
    """Return the folder of a public data set, or skip the test where it is absent."""
    if not (DATA / name).is_dir():
        pytest.skip(f"the public data set {name} is not here; SEARCHJURY_DATA names its parent")
    return DATA / name


def cli(*arguments, status=0):
    """Run the command in process, check its exit status, and return click's result."""
    result = CliRunner().invoke(main, [str(a) for a in arguments], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result

import os
import runpy
from pathlib import Path

import pytest
from hypothesis import settings

pytest_plugins = ["support.databases", "support.engines", "support.scans"]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def public_data():
    """The folder of public data sets, which are not part of this repository."""
    folder = Path(os.environ.get("LIFTWISE_DATA", Path(__file__).parents[2] / "shared" / "data"))
    assert folder.is_dir(), f"set LIFTWISE_DATA to the folder of public data sets; {folder} is not one"
    return folder


@pytest.fixture(scope="session")
def example_files(tmp_path_factory):
    """The generated example experiment. Copy it before changing anything."""
    folder = tmp_path_factory.mktemp("example")
    runpy.run_path(Path(__file__).parents[1] / "examples" / "generate.py")["generate"](folder)
    return folder

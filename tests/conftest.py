import contextlib
import io
import json
import os
from dataclasses import dataclass
from importlib.metadata import distributions
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import settings

from logged_bandits.cli.main import main
from tests.databases import database  # noqa: F401
from tests.object_storage import bucket, s3_server  # noqa: F401
from tests.shared_fits import shared_fits  # noqa: F401
from tests.tables import streaming

settings.register_profile("seeded", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("seeded")


# The tests' networks are so small that compiling them takes longer than training them. XLA aborts at a flag that it
# lacks, so these are set only for the version that they are known from.
if any(one.version.startswith("0.10.") for one in distributions(name="jaxlib")):
    os.environ.setdefault(
        "XLA_FLAGS",
        "--xla_backend_optimization_level=0 --xla_cpu_use_fusion_emitters=false "
        "--xla_cpu_parallel_codegen_split_count=1",
    )


def pytest_configure(config):
    """Each worker keeps to its share of the cores, since their pools of threads would only compete."""
    if hasattr(config, "workerinput") and hasattr(os, "sched_setaffinity"):
        cores = sorted(os.sched_getaffinity(0))
        worker = int(config.workerinput["workerid"].removeprefix("gw"))
        os.sched_setaffinity(0, cores[worker % len(cores) :: config.workerinput["workercount"]])


def pytest_collection_modifyitems(items):
    """The longest files go first, so that no worker is left with one at the end."""
    longest = ("coverage", "disclosure", "groups", "manual", "options_combine", "repeats", "streaming")
    items.sort(key=lambda item: item.path.stem.removeprefix("test_") not in longest)


@dataclass
class Run:
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)

    @property
    def refusal(self):
        assert (self.status, self.out) == (2, "")
        assert self.err.startswith("error: ")
        return self.err


def run_cli(*arguments):
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        try:
            status = main([str(argument) for argument in arguments])
        except SystemExit as stop:
            status = stop.code
    return Run(status, out.getvalue(), err.getvalue())


@pytest.fixture(scope="session")
def cli():
    return run_cli


@pytest.fixture(params=["held", "streamed"])
def either_way(request):
    """Runs a test on files that are read at once, and again as if they were large."""
    with streaming() if request.param == "streamed" else contextlib.nullcontext():
        yield


@pytest.fixture
def saved(tmp_path):
    """Write a frame, text or bytes to a file, and return its path."""

    def save(content, name="log.csv"):
        path = tmp_path / name
        if isinstance(content, pd.DataFrame):
            content.to_parquet(path) if name.endswith(".parquet") else content.to_csv(path, index=False)
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.fixture(scope="session")
def real_data():
    folder = Path(os.environ.get("LOGGED_BANDITS_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("the public data sets are absent; set LOGGED_BANDITS_DATA to their folder")
    return folder

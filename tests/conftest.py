import os
import re
from dataclasses import dataclass

import pytest
from hypothesis import HealthCheck, settings

from tok_train.cli.app import run

# .ci/run names this one itself, once it has installed PyTorch.
collect_ignore = ["docs/with_pytorch.py"]

# On Python before 3.11.12, Dask's profiler can freeze a worker. Dask reads this when imported.
os.environ["DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED"] = "False"

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@dataclass
class Outcome:
    status: int
    out: str
    err: str


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Runs `tok-train ARGUMENTS...` in this process, with tmp_path as the working folder."""
    monkeypatch.chdir(tmp_path)

    def invoke(*arguments):
        capsys.readouterr()
        status = run([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        # Which test meets an empty kernel cache depends on their order.
        return Outcome(status, out, re.sub(r"note: compiling the kernels.*\n", "", err))

    return invoke

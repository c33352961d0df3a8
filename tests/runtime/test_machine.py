"""The cores and the memory that the process may use."""

import subprocess
import sys

import pytest

from tok_train.runtime import machine


@pytest.mark.parametrize(
    ("own", "files"),
    [
        (
            "0::/job/step",
            {
                "job/cpu.max": "50000 100000",
                "job/step/cpu.max": "max 100000",
                "job/memory.max": "3000",
                "job/memory.stat": "anon 1000\nfile 1500",
            },
        ),
        (
            "0::/job",
            {"job/cpu.max": "1 1", "job/memory.max": "max", "job/memory.high": "2000"},
        ),
        (
            "4:memory:/job\n3:cpu,cpuacct:/",
            {
                "cpu,cpuacct/cpu.cfs_quota_us": "100",
                "cpu,cpuacct/cpu.cfs_period_us": "100",
                "memory/job/memory.limit_in_bytes": "2000",
            },
        ),
    ],
)
def test_container_limits_are_respected(tmp_path, monkeypatch, own, files):
    for name, content in (files | {"own": own}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content)
    monkeypatch.setattr(machine, "_CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(machine, "_OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(machine, "resident_memory", lambda: 0)
    assert (machine.usable_cores(), machine.default_budget()) == (1, 1700)


@pytest.mark.parametrize(
    "settings", [{"MEM_PER_NODE": "20"}, {"MEM_PER_CPU": "5", "CPUS_ON_NODE": "4"}]
)
def test_a_slurm_jobs_memory_is_respected(monkeypatch, settings):
    for name, value in settings.items():
        monkeypatch.setenv(f"SLURM_{name}", value)
    monkeypatch.setattr(machine, "resident_memory", lambda: 0)
    assert machine.default_budget() == 17 << 20


@pytest.mark.skipif(sys.platform != "linux", reason="other systems do not enforce this limit")
def test_a_limit_on_the_address_space_is_respected():
    code = (
        "import resource; resource.setrlimit(resource.RLIMIT_AS, (300_000_000, -1))\n"
        "from tok_train.runtime.machine import default_budget; print(default_budget())"
    )
    assert 100_000_000 < int(subprocess.check_output([sys.executable, "-c", code])) < 300_000_000

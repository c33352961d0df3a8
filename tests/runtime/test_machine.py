"""The cores and the memory that the process may use."""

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

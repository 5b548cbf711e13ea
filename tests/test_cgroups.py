"""The default thread count and memory limit, under control groups made of ordinary folders."""

import os

import pytest

from smoothgram.runtime import cgroups, threads
from smoothgram.runtime.memory import available_memory

MB = 1 << 20


@pytest.fixture
def system(tmp_path, monkeypatch):
    """Takes /proc/self/cgroup, each mount's (folder, top group, type, options), and the files."""

    def build(membership, mounts, files):
        lines = ["22 1 8:1 / / rw - ext4 /dev/sda1 rw"]
        for folder, root, kind, options in mounts:
            point = (tmp_path / folder).as_posix().replace(" ", r"\040")
            lines.append(f"30 22 0:26 {root} {point} rw shared:4 - {kind} cgroup {options}")
        for name, text in {"cgroup": membership, "mountinfo": "\n".join(lines), **files}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")
        threads._cpu_quota.cache_clear()

    monkeypatch.setattr(cgroups, "_PROCESS", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(16), raising=False)
    yield build
    threads._cpu_quota.cache_clear()


UNIFIED = [("my groups", "/", "cgroup2", "rw,nsdelegate")]


@pytest.mark.parametrize(
    ("job", "step", "expected"),
    [
        ("max", "max", 16),
        (250_000, "max", 3),
        (400_000, 800_000, 4),
        ("max", 1000, 1),
        (9**9, "", 16),
    ],
)
def test_the_tightest_quota_or_the_affinity_gives_the_threads(system, job, step, expected):
    files = {"job/cpu.max": job, "job/step/cpu.max": step, "other/cpu.max": 1}
    system("0::/job/step", UNIFIED, {f"my groups/{n}": f"{q} 100000" for n, q in files.items()})
    assert threads.thread_count(None) == expected
    assert threads.thread_count(7) == 7


def test_memory_is_what_the_fullest_ancestor_has_left_besides_cached_files(system):
    files = {
        "job/memory.max": 100 * MB,
        "job/memory.high": "max",
        "job/memory.current": 90 * MB,
        "job/memory.stat": f"anon {60 * MB}\nactive_file {10 * MB}\ninactive_file {20 * MB}",
        "job/step/memory.max": 80 * MB,
        "job/step/memory.current": 5 * MB,
        "job/step/memory.stat": "active_file 0\ninactive_file 0",
    }
    system("0::/job/step", UNIFIED, {f"my groups/{name}": text for name, text in files.items()})
    assert available_memory() == (100 - 60) * MB


def test_a_soft_limit_counts_and_usage_may_be_hidden(system):
    system("0::/", UNIFIED, {"my groups/memory.high": 50 * MB, "my groups/memory.max": "max"})
    assert cgroups.memory_left(resident=20 * MB) == 30 * MB


def test_version_1_in_a_container_that_mounts_only_its_own_group(system):
    system(
        "5:cpuset:/\n4:cpu,cpuacct:/docker/a/job\n3:memory:/docker/a/job\n0::/",
        [
            ("cpu,cpuacct", "/docker/a", "cgroup", "rw,cpu,cpuacct"),
            ("memory", "/docker/a", "cgroup", "rw,memory"),
            ("another", "/docker/b", "cgroup", "rw,memory"),
            *UNIFIED,
        ],
        {
            "cpu,cpuacct/cpu.cfs_quota_us": 100_000,
            "cpu,cpuacct/cpu.cfs_period_us": 50_000,
            "cpu,cpuacct/job/cpu.cfs_quota_us": -1,
            "cpu,cpuacct/job/cpu.cfs_period_us": 100_000,
            "memory/memory.limit_in_bytes": 9223372036854771712,
            "memory/job/memory.limit_in_bytes": 64 * MB,
            "memory/job/memory.usage_in_bytes": 30 * MB,
            "memory/job/memory.stat": f"total_active_file {MB}\ntotal_inactive_file {5 * MB}",
            "another/memory.limit_in_bytes": MB,
        },
    )
    assert (threads.thread_count(None), available_memory()) == (2, (64 - 24) * MB)


@pytest.mark.parametrize("membership", ["", "nonsense", "0::/../outside"])
def test_no_readable_group_means_no_limit(system, membership):
    system(membership, UNIFIED, {"my groups/cpu.max": "1 1", "outside/memory.max": MB})
    assert (cgroups.cpu_limit(), cgroups.memory_left(0)) == (None, None)

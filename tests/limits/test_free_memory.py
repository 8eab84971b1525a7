"""Free memory is the least that the machine, the container and the process's limits leave."""

import pytest

from gradloom.core.base.limits import free_memory, room_in_cgroups
from tests.capped import ROOM

V2 = {"memory.max": 1000, "memory.current": 700, "memory.stat": "anon 500\ninactive_file 150"}
V1 = {
    "memory.limit_in_bytes": 1000,
    "memory.usage_in_bytes": 700,
    "memory.stat": "inactive_file 1\ntotal_inactive_file 100\ntotal_active_file 50",
}


@pytest.mark.parametrize(
    ("membership", "groups", "expected"),
    [
        ("0::/", {"": V2}, [450]),
        ("0::/job/step", {"job/step": V2 | {"memory.max": "max"}, "job": V2}, [450]),
        ("0::/job/step", {"job/step": V2 | {"memory.max": 2000}, "job": V2}, [1450, 450]),
        ("5:cpu:/other\n4:memory:/job\n0::/", {"memory/job": V1}, [450]),
        ("4:memory:/docker/as-the-host-names-it", {"memory": V1}, [450]),
        ("0::/", {}, []),
    ],
)
def test_every_limited_group_counts_and_cached_files_do_not(tmp_path, membership, groups, expected):
    files = {"proc/self/cgroup": membership} | {
        f"sys/fs/cgroup/{group}/{name}": text
        for group, own in groups.items()
        for name, text in own.items()
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert list(room_in_cgroups(tmp_path)) == expected


def test_a_limit_on_address_space_counts(capped):
    assert 0 < capped(free_memory) <= ROOM

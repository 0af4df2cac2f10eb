"""What this process may use: cores, memory and cache, with container limits applied."""

import os
from collections.abc import Iterator
from pathlib import PurePosixPath

from fastops._runtime import team

# Assumed where the system does not tell.
_USUAL_MEMORY = 8 << 30
_USUAL_CACHES = {2: 1 << 20, 3: 16 << 20}


def _text(path: str) -> str:
    try:
        with open(path, errors="surrogateescape") as file:
            return file.read()
    except OSError:
        return ""


def _words(path: str) -> list[str]:
    return _text(path).split()


def _cgroup_folders(controller: str, root: str) -> Iterator[str]:
    """Yield this process's control groups and their ancestors, whose limits bind it too."""
    groups = {}  # by the type of their file system
    for line in _text(f"{root}/proc/self/cgroup").splitlines():
        controllers, _, path = line.partition(":")[2].partition(":")
        if not controllers or controller in controllers.split(","):
            groups["cgroup" if controllers else "cgroup2"] = PurePosixPath(path)
    for line in _text(f"{root}/proc/self/mountinfo").splitlines():
        mount, _, system = (part.split(" ") for part in line.partition(" - "))
        kind, options = system[0], system[-1].split(",")
        if kind in groups and (kind == "cgroup2" or controller in options):
            # A container's mount shows only the groups from `top` down.
            top, folder, group = mount[3], mount[4], groups[kind]
            below = group.relative_to(top).parts if group.is_relative_to(top) else ()
            for depth in range(len(below) + 1):
                yield "/".join([root + folder, *below[:depth]])


def usable_cores(root: str = "") -> int:
    counts = [team.processors]
    for folder in _cgroup_folders("cpu", root):
        quota = _words(f"{folder}/cpu.max") or (
            _words(f"{folder}/cpu.cfs_quota_us") + _words(f"{folder}/cpu.cfs_period_us")
        )
        if len(quota) == 2 and quota[0].isdigit():
            # Rounded down: a team that outruns its quota is frozen for the rest of the period.
            counts.append(max(1, int(quota[0]) // int(quota[1])))
    return min(counts)


def usable_memory(root: str = "") -> int:
    if os.name != "posix":
        return _USUAL_MEMORY
    import resource

    sizes = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    sizes += [resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
    for folder in _cgroup_folders("memory", root):
        for name in ("memory.max", "memory.high", "memory.limit_in_bytes"):
            sizes += [int(limit) for limit in _words(f"{folder}/{name}") if limit.isdigit()]
    return min(size for size in sizes if size > 0)


def cache_bytes(level: int) -> int:
    # The entries are L1 data, L1 code, L2 and L3, so from L2 on the index is the level.
    size = _words(f"/sys/devices/system/cpu/cpu0/cache/index{level}/size")
    return int(size[0].rstrip("K")) << 10 if size else _USUAL_CACHES[level]

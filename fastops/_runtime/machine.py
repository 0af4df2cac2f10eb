"""What this process may use: cores, memory and cache, with container limits applied."""

import os
from collections.abc import Iterator

_FORKED_WITHOUT_EXEC = 0x40  # PF_FORKNOEXEC, among the flags in /proc/self/stat
# Assumed where the system does not tell.
_USUAL_MEMORY = 8 << 30
_USUAL_CACHES = {2: 1 << 20, 3: 16 << 20}


def _words(path: str) -> list[str]:
    try:
        with open(path) as file:
            return file.read().split()
    except (OSError, UnicodeError):
        return []


def _cgroup_folders(controller: str, root: str) -> Iterator[str]:
    """Yield this process's control groups and their ancestors, whose limits bind it too."""
    for line in _words(f"{root}/proc/self/cgroup"):
        _, _, entry = line.partition(":")
        controllers, _, path = entry.partition(":")
        if not controllers or controller in controllers.split(","):
            parts = path.rstrip("/").split("/")
            for depth in range(len(parts)):
                yield f"{root}/sys/fs/cgroup/{controllers}{'/'.join(parts[: depth + 1])}"


def usable_cores(root: str = "") -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    counts = [cores or 1]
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
    sizes.append(resource.getrlimit(resource.RLIMIT_AS)[0])
    for folder in _cgroup_folders("memory", root):
        limits = _words(f"{folder}/memory.max") + _words(f"{folder}/memory.limit_in_bytes")
        sizes += [int(limit) for limit in limits if limit.isdigit()]
    return min(size for size in sizes if size > 0)


def cache_bytes(level: int) -> int:
    # The entries are L1 data, L1 code, L2 and L3, so from L2 on the index is the level.
    size = _words(f"/sys/devices/system/cpu/cpu0/cache/index{level}/size")
    return int(size[0].rstrip("K")) << 10 if size else _USUAL_CACHES[level]


def inherited_openmp() -> bool:
    """Tell whether this is a forked child in which libgomp is loaded already."""
    fields = " ".join(_words("/proc/self/stat")).rpartition(")")[2].split()
    if not fields or not int(fields[6]) & _FORKED_WITHOUT_EXEC:
        return False
    return any("libgomp" in word for word in _words("/proc/self/maps"))

"""Whether a folder is held in memory, and how much more memory this process's job may take."""

from pathlib import Path

# For each version of cgroups: where it is mounted, the file with a group's limit, and the entries of memory.stat that
# count what the kernel cannot give back.
_VERSION_1 = ("sys/fs/cgroup/memory", "memory.limit_in_bytes", ("total_rss", "total_shmem"))
_VERSION_2 = ("sys/fs/cgroup", "memory.max", ("anon", "shmem"))


def is_in_memory(folder: Path, root: Path = Path("/")) -> bool:
    kind_by_mount = {}
    for line in _lines(root / "proc/self/mounts"):
        _, mount, kind, *_ = line.split()
        kind_by_mount[Path(mount.replace(r"\040", " "))] = kind
    folder = folder.resolve()
    kinds = [kind_by_mount[place] for place in (folder, *folder.parents) if place in kind_by_mount]
    return bool(kinds) and kinds[0] in ("tmpfs", "ramfs")


def bytes_left_to_job(root: Path = Path("/")) -> int | None:
    """The least that any cgroup above this process has left, or None if none has a limit."""
    left = []
    for line in _lines(root / "proc/self/cgroup"):
        _, controllers, path = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        mount, limit_name, held_names = _VERSION_1 if controllers else _VERSION_2
        group = Path(path.lstrip("/"))
        for folder in (root / mount / place for place in (group, *group.parents)):
            limit = "".join(_lines(folder / limit_name))
            if limit.isdecimal():
                counts = dict(entry.split() for entry in _lines(folder / "memory.stat"))
                left.append(int(limit) - sum(int(counts.get(name, 0)) for name in held_names))
    return min(left, default=None)


def bytes_available() -> int:
    """What this process could take before the machine, or its job, had none left."""
    kilobytes = next(line.split()[1] for line in _lines(Path("/proc/meminfo")) if line.startswith("MemAvailable:"))
    of_job = bytes_left_to_job()
    return 1024 * int(kilobytes) if of_job is None else min(1024 * int(kilobytes), of_job)


def _lines(path: Path) -> list[str]:
    try:
        return path.read_text(errors="replace").splitlines()
    except OSError:
        return []

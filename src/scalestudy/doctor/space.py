"""How much can still be written to a folder: what its file system has free, and what the user's quotas leave."""

import math
import os
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

import psutil

from scalestudy.doctor.findings import Finding, fail, note, ok, unchecked, worst

# Below the first of each pair a study cannot run. Below the second, one environment or a few checkpoints fill it.
_LEAST_BYTES, _AMPLE_BYTES = 0.2e9, 8e9
_LEAST_FILES, _AMPLE_FILES = 1000, 50_000
# What is used, the soft limit and the hard one: first in KiB, and then in files. A * marks what is over its limit.
_QUOTA_ROW = re.compile(r"\s(\d+)\*? +(\d+) +(\d+) +\S+ +(\d+)\*? +(\d+) +(\d+) +\S+ *$", re.MULTILINE)


@dataclass(frozen=True)
class Room:
    size_bytes: float
    files: float


@dataclass(frozen=True)
class Mount:
    place: str
    file_system: str


def nearest_existing(path: Path) -> Path:
    return next(place for place in (path, *path.absolute().parents) if os.access(place, os.F_OK))


def mount_of(folder: Path) -> Mount:
    real = folder.resolve()
    mounts = [Mount("/", "file system")]
    mounts += [Mount(mount.mountpoint, mount.fstype) for mount in psutil.disk_partitions(all=True)]
    above = [mount for mount in mounts if real.is_relative_to(mount.place)]
    return max(reversed(above), key=lambda mount: len(mount.place))  # Of two at one place, the later is on top.


def check_space(name: str, folder: Path, fix: str) -> list[Finding]:
    """`name` says what the folder holds."""
    folder = nearest_existing(folder).absolute()
    status = os.statvfs(folder)
    free = Room(status.f_bavail * status.f_frsize, status.f_favail if status.f_files else math.inf)
    mount = mount_of(folder)
    if quotas := rooms_in(_quota_listing(folder, mount)):
        smallest_first = sorted(quotas, key=lambda room: room.size_bytes)
        quota = worst(_judge(f"{name}: quota", room, "left", fix) for room in smallest_first)
    else:
        quota = unchecked(f"{name}: quota", f"none can be read for {mount.place} ({mount.file_system})")
    return [_judge(f"{name}: space", free, "free", fix), quota]


def _judge(check: str, room: Room, word: str, fix: str) -> Finding:
    amounts = []
    if math.isfinite(room.size_bytes):
        amounts.append(f"{room.size_bytes / 1e9:,.1f} GB")
    if math.isfinite(room.files):
        amounts.append(f"{room.files:,.0f} files")
    text = f"{' and '.join(amounts)} {word}" if amounts else "no limit"
    if room.size_bytes < _LEAST_BYTES or room.files < _LEAST_FILES:
        return fail(check, f"only {text}", fix)
    if room.size_bytes < _AMPLE_BYTES or room.files < _AMPLE_FILES:
        return note(check, f"only {text}", fix)
    return ok(check, text)


def rooms_in(listing: str) -> list[Room]:
    """What each quota leaves, from the tables of `lfs quota` or of `quota --raw-grace`."""
    rooms = []
    for row in _QUOTA_ROW.findall(listing):
        numbers = [int(number) for number in row]
        rooms.append(Room(1024 * _left(*numbers[:3]), _left(*numbers[3:])))
    return rooms


def _left(used: int, soft_limit: int, hard_limit: int) -> float:
    """A limit of 0 is none. The soft one counts, since it turns into a hard one after some days."""
    return max(0, (soft_limit or hard_limit or math.inf) - used)


def _quota_listing(folder: Path, mount: Mount) -> str:
    """The quotas of the user, of the folder's group and, on Lustre, of its project."""
    if mount.file_system != "lustre":
        return _printed("quota", "--user", "--group", "--raw-grace", "--no-wrap", "--filesystem-list", mount.place)
    owners = {"-u": str(os.getuid()), "-g": str(folder.stat().st_gid)}
    if project := re.match(r"\s*([1-9]\d*) ", _printed("lfs", "project", "-d", str(folder))):
        owners["-p"] = project[1]
    return "\n".join(_printed("lfs", "quota", "-q", flag, owner, str(folder)) for flag, owner in owners.items())


def _printed(*command: str) -> str:
    """The exit status is not heeded, since `quota` fails when a quota is used up."""
    try:
        return subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=30).stdout
    except (OSError, subprocess.TimeoutExpired):
        return ""

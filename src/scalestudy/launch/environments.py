"""Engine environments: built once from lock files into the shared cache, or a site's own Python."""

import ctypes
import hashlib
import logging
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from uv import find_uv_bin

from scalestudy.core.cell import Cell
from scalestudy.core.engines import BUILT_IN_ENGINES
from scalestudy.core.errors import StudyError
from scalestudy.core.locks import lock
from scalestudy.installation import PACKAGE, WORKFLOW, cache_folder

log = logging.getLogger(__name__)

PYTHON_VERSION = "3.11"  # The last for which there is a numpy that MXNet accepts.
# MXNet's wheel expects these of the system, where they come with a compiler. Other wheels carry copies.
_SPARE_LIBRARIES = {"libgomp.so.1": "scikit_learn.libs/libgomp*", "libquadmath.so.0": "numpy.libs/libquadmath*"}


def system_has(library: str) -> bool:
    try:
        ctypes.CDLL(library)
    except OSError:
        return False
    return True


@dataclass(frozen=True)
class Interpreter:
    python: Path
    managed: bool  # Whether it is that of a locked environment, and not a site's own.
    prefix: tuple[str, ...] = ()  # A site's set-up lines and container.

    @classmethod
    def unchecked(cls, python: str, prefix: list[str]) -> "Interpreter":
        return cls(Path(python).expanduser(), managed=False, prefix=tuple(prefix))

    def command(self, module: str, *arguments: str) -> list[str]:
        command = list(self.prefix)
        libraries = self.variables().get("LD_LIBRARY_PATH") if self.prefix else None
        if libraries:  # Apptainer drops the variable, so it is set again inside the container.
            command += ["sh", "-c", 'LD_LIBRARY_PATH="$0:$LD_LIBRARY_PATH" exec "$@"', libraries]
        command.append(str(self.python))
        if self.managed:  # Keeps the user's PYTHONPATH out. A site's own Python may depend on it.
            command.append("-I")
        return [*command, "-u", str(PACKAGE / "boot.py"), module, *arguments]

    def variables(self) -> dict[str, str]:
        """Libraries that MXNet's wheel needs and does not find: NVIDIA's, and any that the system lacks."""
        if not self.managed:
            return {}
        root = self.python.parents[1]
        folders = sorted(root.glob("lib/python*/site-packages/nvidia/*/lib"))
        folders += [root / "spare" / name for name in _SPARE_LIBRARIES if not system_has(name)]
        paths = [*map(str, folders), os.environ.get("LD_LIBRARY_PATH", "")]
        return {"LD_LIBRARY_PATH": os.pathsep.join(filter(None, paths))} if folders else {}

    def program(self, *names: str) -> str:
        """The first of these that is installed with this Python, or else on the PATH."""
        for place in (str(self.python.parent), None):
            for name in names:
                if program := shutil.which(name, path=place):
                    return program
        raise StudyError(f"{names[-1]} is neither beside {self.python} nor on the PATH; install MPI for that Python")


@dataclass(frozen=True)
class Environment:
    name: str  # The name of its lock file, such as mxnet-cpu.

    @classmethod
    def of(cls, cell: Cell) -> "Environment | None":
        """The environment that the cell runs in, or None for a command that brings its own."""
        if not cell.framework:
            return None
        return cls(BUILT_IN_ENGINES[cell.framework].lock_file.format(device=cell.device))

    @property
    def _lock_file(self) -> Path:
        return WORKFLOW / "envs" / f"{self.name}.lock"

    @property
    def folder(self) -> Path:
        return cache_folder() / "envs" / f"{self.name}-{hashlib.sha256(self._lock_file.read_bytes()).hexdigest()[:12]}"

    @property
    def ready(self) -> bool:
        return (self.folder / "ready").exists() and (self.folder / "bin/python").exists()

    def ensure(self) -> Interpreter:
        folder = self.folder
        if not self.ready:
            with lock(folder.with_suffix(".lock"), f"another job that is building the {self.name} environment"):
                if not self.ready:
                    self._build(folder)
        return Interpreter(folder / "bin/python", managed=True)

    def _build(self, folder: Path) -> None:
        log.info("building the %s environment in %s", self.name, folder)
        shutil.rmtree(folder, ignore_errors=True)  # Half of one, from a build that was killed.
        self._uv("venv", "--no-project", "--python", PYTHON_VERSION, str(folder))
        self._uv("pip", "sync", "--python", str(folder / "bin/python"), "-", given=self._lock_file.read_text())
        for name, pattern in _SPARE_LIBRARIES.items():
            if copies := sorted(folder.glob(f"lib/python*/site-packages/{pattern}")):
                (folder / "spare" / name).mkdir(parents=True)
                (folder / "spare" / name / name).symlink_to(copies[0])
        (folder / "ready").touch()

    def _uv(self, *arguments: str, given: str = "") -> None:
        done = subprocess.run([find_uv_bin(), *arguments], input=given, capture_output=True, text=True, check=False)
        if done.returncode:
            raise StudyError(
                f"the {self.name} environment could not be built; fix the cause below, or point `engines.<engine>."
                f"python` at a Python that has the engine\n{done.stderr.strip()}"
            )


def site_interpreter(engine: str, python: str) -> Interpreter:
    program = shutil.which(Path(python).expanduser())
    if program is None:
        raise StudyError(f"engines.{engine}.python: {python} is not a program; give the path of a Python with {engine}")
    return Interpreter(Path(program).absolute(), managed=False)  # Not resolved: a venv's python is a link out of it.


def check_programs(cell: Cell, python: str | None, experiment: str) -> None:
    """Raise if this machine lacks the site's own Python that the cell asks for, or the program of its command."""
    if python:
        site_interpreter(cell.framework, python)
    if cell.framework:  # A command that borrows an engine's environment may find its program there.
        return
    program = cell.command[0]
    has_placeholder = "{" in program
    if not has_placeholder and not shutil.which(program):
        raise StudyError(
            f"experiments.{experiment}.command: {program} is not on the PATH, or cannot be run; "
            "activate its environment first, or give its path"
        )


def interpreter_for(cell: Cell, python: str | None) -> Interpreter:
    if python:
        return site_interpreter(cell.framework, python)
    environment = Environment.of(cell)
    return environment.ensure() if environment else Interpreter(Path(sys.executable), managed=False)

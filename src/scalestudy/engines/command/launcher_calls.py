"""Finds the launchers that a command calls: in its own words, in `bash -c`, and in the shell scripts that it names."""

import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

from scalestudy.engines.command.shell_text import commands_in


class Launcher(StrEnum):
    TORCHRUN = "torchrun"
    ACCELERATE = "accelerate launch"
    DEEPSPEED = "deepspeed"
    # These two start processes on other nodes too, and their flags are never replaced.
    MPIRUN = "mpirun"
    SRUN = "srun"

    @property
    def starts_one_node(self) -> bool:
        return self not in (Launcher.MPIRUN, Launcher.SRUN)


_PROGRAMS = {
    **dict.fromkeys(("torchrun", "torch.distributed.run", "torch.distributed.launch"), Launcher.TORCHRUN),
    **dict.fromkeys(("accelerate-launch", "accelerate.commands.launch"), Launcher.ACCELERATE),
    **dict.fromkeys(("deepspeed", "deepspeed.pt", "ds", "deepspeed.launcher.runner"), Launcher.DEEPSPEED),
    **dict.fromkeys(("mpirun", "mpiexec", "mpiexec.hydra", "mpiexec.gforker", "horovodrun"), Launcher.MPIRUN),
    "srun": Launcher.SRUN,
}
_ACCELERATE_PROGRAMS = ("accelerate", "accelerate.commands.accelerate_cli")  # `launch` follows these.
# The flags that take no value. Every other takes one.
_SWITCHES = {
    Launcher.TORCHRUN: ("m", "module", "no_python", "run_path", "standalone", "use_env", "virtual_local_rank"),
    Launcher.ACCELERATE: (
        *("m", "module", "no_python", "q", "quiet", "debug", "cpu", "multi_gpu", "tpu", "same_network"),
        *("use_deepspeed", "use_fsdp", "use_megatron_lm", "use_parallelism_config", "enable_cpu_affinity"),
        *("dynamo_use_fullgraph", "dynamo_use_dynamic", "dynamo_use_regional_compilation", "downcast_bf16"),
        *("tpu_cluster", "no_tpu_cluster", "tpu_use_sudo", "fp8_use_autocast_during_eval"),
    ),
    Launcher.DEEPSPEED: (
        *("module", "no_python", "no_local_rank", "no_ssh", "no_ssh_check", "force_multi", "save_pid"),
        *("bind_cores_to_rank", "q", "quiet"),
    ),
}
_WRAPPERS = {
    *("env", "uv", "conda", "mamba", "micromamba", "pixi", "poetry", "pdm", "pipenv", "hatch"),
    *("apptainer", "singularity", "time", "timeout", "stdbuf", "setsid", "numactl", "nsys"),
}
# Options of wrappers whose value is a name, which may well be `deepspeed`.
_NAMING_OPTIONS = {
    *("-n", "--name", "-p", "--prefix", "--python", "-e", "--environment", "-C", "--chdir", "--cwd", "--directory"),
    *("-w", "--with", "--extra", "--group", "--only-group", "--package", "--project", "-o", "--output", "-u"),
}
# These commands may have a launcher's name among their words, but never run it.
_ONLY_MENTION = {
    *("echo", "printf", "which", "type", "pkill", "pgrep", "killall"),
    *("grep", "cat", "cp", "chmod", "[", "[["),
}
_PYTHON = re.compile(r"python[\d.]*")
_SHELL = re.compile(r"(ba|da|z|k)?sh|source|\.")
_SHEBANG = re.compile(r"#!.*\b(ba|da|z|k)?sh\b")
_DEEPEST_SCRIPT = 3
_LONGEST_SCRIPT = 1 << 17


class Flag(NamedTuple):
    name: str  # Without its leading dashes, and with underscores for the others.
    value: str
    words: Sequence[str]


@dataclass(frozen=True, kw_only=True)
class Call:
    launcher: Launcher
    before: Sequence[str]  # Up to the launcher's name, with it.
    flags: Sequence[Flag] = ()  # The launcher's own.
    program: Sequence[str]  # The script, and its arguments.
    inside: str = ""  # The shell script that has the call, if the command's own words do not.

    def flag(self, *names: str) -> Flag | None:
        """The last flag that has one of those names."""
        return next((flag for flag in reversed(self.flags) if self.is_named(flag, names)), None)

    def is_named(self, flag: Flag, names: Sequence[str]) -> bool:
        return _is_among(self.launcher, flag.name, names)


def _is_among(launcher: Launcher, name: str, names: Sequence[str]) -> bool:
    """torchrun and deepspeed take any start of a long flag's name for the flag, as in `--nproc 8`."""
    may_be_shortened = launcher is not Launcher.ACCELERATE and len(name) > 1
    return any(known.startswith(name) for known in names) if may_be_shortened else name in names


def calls_in(words: Sequence[str], folder: Path, variables: Mapping[str, str], depth: int = 0) -> Iterator[Call]:
    """`folder` is where the command starts, and `variables` are those that it is given."""
    if not words or words[0] in _ONLY_MENTION or words[:2] == ["command", "-v"]:
        return
    for place, word in enumerate(words):
        name, rest = word.rpartition("/")[2], words[place + 1 :]
        if re.fullmatch(r"\w+=.*", word, re.DOTALL):
            variables = {**variables, **dict([word.split("=", 1)])}
        elif word.startswith("-") or _is_a_value(words, place):
            continue
        elif call := _call_at(words, place):
            yield call
            return
        elif _PYTHON.fullmatch(name):
            script = _place_of_script(words, place)
            if script < len(words) and (call := _call_at(words, script)):
                yield call
            return
        elif name.endswith(".py"):
            return
        elif _SHELL.fullmatch(name) and (place == 0 or name.endswith("sh")):
            yield from _calls_of_shell(rest, folder, variables, depth)
            return
        elif (place == 0 or "/" in word or name.endswith(".sh")) and (text := _shell_script(word, folder)):
            calls = list(_calls_in_text(word, text, rest, folder, variables, depth))
            # A script that only passes its arguments on is a wrapper like any other.
            if calls and not any(calls_in(rest, folder, variables, depth)):
                yield from calls
                return


def _is_a_value(words: Sequence[str], place: int) -> bool:
    option = words[place - 1] if place else ""
    if not option.startswith("-") or "=" in option or option in ("--", "-m"):
        return False
    return option in _NAMING_OPTIONS or Path(words[0]).name not in _WRAPPERS


def _place_of_script(words: Sequence[str], place: int) -> int:
    """The place of the script or the module that the Python at that place runs."""
    place += 1
    while place < len(words) and words[place].startswith("-"):
        if words[place] == "-c":
            return len(words)
        place += 2 if words[place] in ("-W", "-X") else 1
    return place


def _call_at(words: Sequence[str], place: int) -> Call | None:
    name = words[place].rpartition("/")[2]
    launcher, end = _PROGRAMS.get(name), place + 1
    if name in _ACCELERATE_PROGRAMS and "launch" in words[end : end + 1]:
        launcher, end = Launcher.ACCELERATE, end + 1
    if launcher is None:
        return None
    if not launcher.starts_one_node:
        return Call(launcher=launcher, before=words[:end], program=words[end:])
    flags, program = _split_flags(launcher, words[end:])
    call = Call(launcher=launcher, before=words[:end], flags=flags, program=program)
    if not program:
        return None
    # Anywhere but in front, that word may as well be a package, a folder or a strategy.
    is_ambiguous = launcher is Launcher.DEEPSPEED and place > 0
    runs_python = program[0].endswith(".py") or "$" in program[0] or call.flag("module", "no_python")
    return call if runs_python or not is_ambiguous else None


def _split_flags(launcher: Launcher, words: Sequence[str]) -> tuple[list[Flag], Sequence[str]]:
    """The launcher's own flags, and the words from the script on."""
    flags = []
    while words and words[0].startswith("-") and words[0] != "--":
        spelt, has_value, value = words[0].partition("=")
        if not spelt.startswith("--") and len(spelt) > 2:  # As in -t3.
            spelt, has_value, value = words[0][:2], "=", words[0][2:]
        name = spelt.lstrip("-").replace("-", "_")
        following = words[1] if len(words) > 1 else "-"
        # A switch that a later version has added is told by what follows it.
        can_be_value = not (following.endswith(".py") or re.match(r"-(\D|$)", following))
        takes_next = not has_value and can_be_value and not _is_among(launcher, name, _SWITCHES[launcher])
        word_count = 2 if takes_next else 1
        flags.append(Flag(name, following if takes_next else value, words[:word_count]))
        words = words[word_count:]
    return flags, words


def _calls_of_shell(words: Sequence[str], folder: Path, variables: Mapping[str, str], depth: int) -> Iterator[Call]:
    """`words` are the shell's arguments."""
    has_text = False
    while words and words[0].startswith(("-", "+")):
        has_text = has_text or bool(re.fullmatch(r"-[a-z]*c[a-z]*", words[0]))
        words = words[2:] if re.fullmatch(r"[-+][a-z]*[oO]", words[0]) else words[1:]
    if words and has_text:
        yield from _calls_in_text("the shell's line", words[0], words[2:], folder, variables, depth)
    elif words:
        yield from _calls_in_text(words[0], _text_of(folder / words[0]), words[1:], folder, variables, depth)


def _calls_in_text(
    name: str, text: str, arguments: Sequence[str], folder: Path, variables: Mapping[str, str], depth: int
) -> Iterator[Call]:
    if depth >= _DEEPEST_SCRIPT:
        return
    positional = {str(number): word for number, word in enumerate(arguments, start=1)} | {"@": " ".join(arguments)}
    for words in commands_in(text, {**variables, **positional}):
        if words[0] == "cd" and len(words) == 2 and "$" not in words[1]:
            folder = folder / words[1]
        for call in calls_in(words, folder, variables, depth + 1):
            yield replace(call, inside=call.inside or name)


def _shell_script(word: str, folder: Path) -> str:
    """The text of the program with that name, or nothing if it is no shell script."""
    path = folder / word if "/" in word else Path(shutil.which(word) or folder / word)
    text = _text_of(path)
    return text if _SHEBANG.match(text) or word.endswith(".sh") else ""


def _text_of(path: Path) -> str:
    """Empty if it cannot be read here. It may exist only in the site's container."""
    try:
        if not path.is_file():
            return ""
        with path.open("rb") as file:
            return file.read(_LONGEST_SCRIPT).decode(errors="replace")
    except OSError:
        return ""

"""Asks each node what it can see. This needs only the node's shell, as it may lack the study folder and our Python."""

import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from scalestudy.doctor.records import Reach, SharedPath
from scalestudy.launch.environments import Interpreter
from scalestudy.launch.processes import Launcher
from scalestudy.launch.shim import RANK
from scalestudy.launch.watch import CellFailed

_WAIT_SECONDS = 240
_MARK = "scalestudy-reach"
# Takes a folder, a Python and the proofs; the launcher adds one more word. A node prints one line, which has the places
# of the proofs that it lacks. NFS may remember that a file is missing until its folder is listed.
_SCRIPT = f"""
node=${{SLURMD_NODENAME:-$(uname -n)}} writes=no runs=no place=0 missing=
echo "$node" >"$1/written-by-$node" && writes=yes
"$2" -P -c 'import scalestudy.launch.shim' && runs=yes
shift 2
while [ $# -gt 1 ]; do
    [ -r "$1" ] || ls "${{1%/*}}" >/dev/null
    [ -r "$1" ] || missing="$missing $place"
    place=$((place + 1))
    shift
done
echo "{_MARK} $node $(uname -m) $writes $runs$missing"
"""


def reaches_of(launcher: Launcher, nodes: int, folder: Path, paths: Sequence[SharedPath]) -> list[Reach]:
    """The launcher must be that of a cell with one worker on each node."""
    proofs = [path.proof for path in paths]
    shell = ["sh", "-c", _SCRIPT, "sh", str(folder.absolute()), sys.executable, *proofs]
    (command,) = launcher.commands([f"{RANK}-0"], shell, Interpreter(Path(sys.executable), managed=False))
    try:
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace", timeout=_WAIT_SECONDS
        )
    except subprocess.TimeoutExpired:
        raise CellFailed(f"the nodes did not answer in {_WAIT_SECONDS} s") from None
    (folder / "reach.log").write_text(done.stdout + done.stderr)
    written = [path.name for path in folder.iterdir()]
    reaches = []
    for line in done.stdout.splitlines():
        if answer := line.partition(_MARK)[2]:  # A site's srun flags may put a label before it.
            node, processor, writes, runs, *places = answer.split()
            reaches.append(
                Reach(
                    node=node,
                    processor=processor,
                    can_write=writes == "yes" and f"written-by-{node}" in written,
                    can_run_scalestudy=runs == "yes",
                    missing=[proofs[int(place)] for place in places],
                )
            )
    if len(reaches) < nodes:
        said = done.stderr.strip()
        first_line = said.partition("\n")[0]
        raise CellFailed(f"srun did not start a shell on each node: {first_line}", said)
    return sorted(reaches, key=lambda reach: reach.node)

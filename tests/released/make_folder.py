"""Runs a study with a release of scalestudy, and keeps its folder as VERSION/folder.tar.xz. README.md has the steps.

It runs in namespaces of its own, so that what is stored names neither this machine nor a path on it.
"""

import contextlib
import json
import os
import shutil
import socket
import subprocess
import sys
import tarfile
import time
from pathlib import Path

import h5py
import numpy as np
import psutil
from PIL import Image

from scalestudy import __version__
from scalestudy.installation import WORKFLOW, cache_folder

HERE = Path(__file__).resolve().parent
TOP = Path("/srv")
CLONE, CACHE, STUDY, EXPECTED = TOP / "scalestudy", TOP / "cache", TOP / "kept/study", TOP / "kept/expected"
SNAKEMAKE = [CLONE / ".venv/bin/python", "-m", "snakemake", "--cores", "2"]
SCALESTUDY = [CLONE / ".venv/bin/python", CLONE / ".venv/bin/scalestudy"]
UNFINISHED = ["--configfile", "config/unfinished.yaml"]
KILL_AFTER_STEP = 50
ACCURACIES = """\
model,global_batch,lr,accuracy,std,runs
resnet50,256,0.1,76.4,0.12,5
resnet50,8192,3.2,76.3,0.09,5
resnet50,32768,12.8,72.4,0.2,5
"""


def run(*command, folder=STUDY, **variables):
    subprocess.run(command, cwd=folder, env=os.environ | variables, check=True)


def hide_this_machine():
    run("mount", "-t", "tmpfs", "tmpfs", TOP, folder="/")
    for real, neutral in ((WORKFLOW, CLONE), (cache_folder() / "envs", CACHE / "envs")):
        neutral.mkdir(parents=True)
        run("mount", "--bind", real.resolve(), neutral, folder="/")
    socket.sethostname("node1")
    os.environ.update(
        HOME=str(TOP),
        PATH=f"{CLONE}/.venv/bin:/usr/bin:/bin",
        PYTHONPATH=str(CLONE / "src"),
        PYTHONDONTWRITEBYTECODE="1",
        SCALESTUDY_CACHE=str(CACHE),
    )


def write_study():
    run(*SCALESTUDY, "init", STUDY, folder="/")
    (STUDY / "config/config.yaml").rename(STUDY / "config/studies/default.yaml")
    shutil.copytree(HERE / "study", STUDY, dirs_exist_ok=True)
    (STUDY / "examples/accuracies.csv").write_text(ACCURACIES)
    random = np.random.default_rng(0)
    rows, columns = np.indices((8, 8))
    for name, is_bright in {"left": columns < 4, "top": rows < 4, "centre": abs(rows - columns) < 2}.items():
        (STUDY / "shapes" / name).mkdir(parents=True)
        for number in range(60):
            pixels = np.clip(100 + 50 * is_bright + random.normal(0, 45, (8, 8)), 0, 255)
            Image.fromarray(pixels.astype(np.uint8)).save(STUDY / "shapes" / name / f"{number}.png")


def run_finished_studies():
    run(*SNAKEMAKE)
    run(*SCALESTUDY, "rerun", "experiment=program-speed", "devices=1", "width=64")  # These get a second attempt.
    run(*SNAKEMAKE)
    run(*SNAKEMAKE, "--configfile", "config/tokens.yaml")
    slower = (
        (STUDY / "config/tokens.yaml").read_text().replace("name: tokens", "name: slower\nhardware: {label: slower}")
    )
    (STUDY / "config/slower.yaml").write_text(slower)
    run(*SNAKEMAKE, "--configfile", "config/slower.yaml", SLOWDOWN="2")
    tables = ["examples/mxnet-2016.csv", "examples/accuracies.csv"]
    run(*SCALESTUDY, "audit", *tables, "--out", "audit", "--devices", "128", "--device", "P40")


def run_uninterrupted():
    """Run the unfinished study to its end in a copy, keep what its cells end with, and return their names."""
    copy = shutil.copytree(STUDY, TOP / "uninterrupted")
    run(*SNAKEMAKE, *UNFINISHED, folder=copy)
    cells = [path.name for path in copy.glob("results/cells/*") if not (STUDY / path.relative_to(copy)).exists()]
    for cell in cells:
        (EXPECTED / cell).mkdir(parents=True)
        for name in ("weights.npz", "evaluation.json", "trace.h5"):
            shutil.copy(copy / "results/cells" / cell / "attempts/0001" / name, EXPECTED / cell)
    return cells


def saved_steps(checkpoint):
    if not checkpoint.exists():
        return 0
    with h5py.File(checkpoint, locking=False) as file:
        return json.loads(file.attrs["progress"])["steps"]


def kill_in_mid_run(cell):
    folder = Path("results/cells", cell)
    driver = psutil.Popen([*SNAKEMAKE, folder / "done", *UNFINISHED], cwd=STUDY)
    while saved_steps(STUDY / folder / "checkpoint.h5") < KILL_AFTER_STEP:
        assert driver.poll() is None, f"{cell} ended before it could be killed"
        time.sleep(0.005)
    processes = [driver, *driver.children(recursive=True)]
    for end in (psutil.Process.suspend, psutil.Process.kill):  # Suspended first, none can react to another's end.
        for process in processes:
            with contextlib.suppress(psutil.NoSuchProcess):
                end(process)
    driver.wait()
    assert not (STUDY / folder / "attempts/0001/outcome.json").exists()
    (EXPECTED / cell / "saved_steps").write_text(str(saved_steps(STUDY / folder / "checkpoint.h5")))


def write_archive(private_words):
    for path in STUDY.parent.rglob("*"):
        if path.is_file():
            for word in private_words:
                assert word.encode() not in path.read_bytes(), f"{path} names {word}"
    (HERE / __version__).mkdir(exist_ok=True)
    with tarfile.open(HERE / __version__ / "folder.tar.xz", "w:xz") as archive:
        for folder in (STUDY, EXPECTED):
            archive.add(folder, folder.name)


def main():
    if "--in-namespaces" not in sys.argv:
        os.execvp("unshare", ["unshare", "--mount", "--uts", sys.executable, __file__, "--in-namespaces"])
    private_words = [str(WORKFLOW), str(HERE), f"{Path.home()}/", sys.base_prefix, f'"{socket.gethostname()}"']
    hide_this_machine()
    write_study()
    run_finished_studies()
    for cell in run_uninterrupted():
        kill_in_mid_run(cell)
    write_archive(private_words)


if __name__ == "__main__":
    main()

"""Every way to install the workflow runs a study, outside the checkout."""

import shutil
import sys
from pathlib import Path

import pytest
import yaml
from support import BIN, COMMAND, ROOT, SPEED, StudyFolder, run, study_of, succeeded

pytestmark = pytest.mark.slow

ECHO = COMMAND | {"command": "sh -c 'for i in 1 2 3 4 5; do echo speed 70; done; command -v python3'"}
HOST = """
from scalestudy.installation import SNAKEFILE

configfile: "host.yaml"

module scalestudy:
    snakefile: str(SNAKEFILE)
    config: config["study"]

use rule * from scalestudy as scale_*

rule train:
    default_target: True
    input: "results/trial/scaling.csv"
    output: "lines.txt"
    shell: "wc -l < {input[0]} > {output}"

onstart:
    print("the host starts")
"""


def not_in_a_clone(folder, names):
    """A study's results/ is at the top. The package has a folder of that name too."""
    patterns = [".venv", ".git", ".*_cache", ".snakemake"]
    if Path(folder) == ROOT:
        patterns.append("results")
    return shutil.ignore_patterns(*patterns)(folder, names)


def test_a_wheel_and_a_git_url_install_the_same_files_which_run_a_study(tmp_path):
    source, venv, uv = tmp_path / "source", tmp_path / "venv", BIN / "uv"
    shutil.copytree(ROOT, source, ignore=not_in_a_clone)
    for words in (["init"], ["add", "."], ["-c", "user.name=t", "-c", "user.email=t@localhost", "commit", "-m", "All"]):
        succeeded(run(["git", *words], cwd=source))
    succeeded(run([uv, "build", "--wheel", "--out-dir", tmp_path, source]))
    succeeded(run([uv, "venv", "--python", sys.executable, venv]))
    install, listings = [uv, "pip", "install", "--python", venv, "--constraint", ROOT / "envs/driver.lock"], []
    for package in (*tmp_path.glob("*.whl"), f"git+{source.as_uri()}"):
        succeeded(run([*install, "--reinstall-package", "scalestudy", package]))
        (installed,) = venv.glob("lib/*/site-packages/scalestudy")
        listings.append({path: path.read_bytes() for path in installed.rglob("*") if path.is_file()})
    assert listings[0] == listings[1]
    shutil.rmtree(source)

    succeeded(run([venv / "bin/scalestudy", "init", "study"], cwd=tmp_path))
    folder = StudyFolder(tmp_path / "study").configure(study_of(SPEED, what_if={"device": "V100"}))
    succeeded(run([venv / "bin/snakemake", "--cores", "2"], cwd=folder.path))
    (provenance,) = folder.path.glob("results/cells/*/attempts/*/provenance.json")
    assert str(installed / "boot.py") in provenance.read_text()
    assert folder.table("cells")["status"].tolist() == ["done"]


def test_another_workflow_imports_it_as_a_module_under_other_names_and_retrains_nothing(tmp_path):
    tuned = COMMAND | {"measure": "convergence", "command": "echo {lr}", "metrics": r"(?P<val_accuracy>[\d.]+)"}
    study = {"name": "trial", "experiments": {"speed": ECHO, "learn": tuned | {"tune": {"lr": [0.5]}}}}
    (tmp_path / "Snakefile").write_text(HOST)
    (tmp_path / "host.yaml").write_text(yaml.safe_dump({"study": study, "other": 1}))
    folder = StudyFolder(tmp_path)
    assert "the host starts" in succeeded(folder.snakemake())
    assert (tmp_path / "lines.txt").read_text() == "3\n"
    assert list(folder.attempts().values()) == [1] * 3

    # There is no profile here, so Snakemake would rerun a job whose code has changed.
    changed = "use rule train from scalestudy as scale_train with:\n    params: new=1\n\nrule train:"
    (tmp_path / "Snakefile").write_text(HOST.replace("rule train:", changed))
    assert "Nothing to be done" in succeeded(folder.snakemake("--dry-run"))


@pytest.mark.needs("conda", programs=["conda"])
def test_conda_brings_the_engine_s_python_and_leaves_a_command_the_user_s(here):
    folder = here({"name": "trial", "experiments": {"ours": SPEED, "mine": ECHO}})
    assert "Activating conda environment" in succeeded(folder.snakemake("--sdm", "conda"))
    assert folder.table("cells")["status"].tolist() == ["done", "done"]
    (python,) = folder.path.glob(".snakemake/conda/*/bin/python3")
    assert succeeded(run([python, "--version"])).startswith("Python 3.11")
    (printed,) = folder.path.glob("results/cells/*/attempts/*/printed.tsv")
    assert printed.read_text().split()[-1] == shutil.which("python3")

"""What `scalestudy measure` writes before it runs anything."""

import shlex
from pathlib import Path

import pytest

from scalestudy.cli import measure
from scalestudy.cli.arguments import parser_for_all
from scalestudy.cli.found_hardware import of_cluster
from scalestudy.cli.main import main
from scalestudy.config.load import load_study
from scalestudy.core.errors import StudyError
from scalestudy.schedulers.slurm.nodes import parse_kinds

CONFIG = Path("scaling-study/config/config.yaml")
NODES = {
    "batch*|2|16": ["(null)"],
    "gpu|2|32": ["gpu:a100:4(S:0-1),shard:a100:16", "gpu:8"],
    "small|1|8": ["gpu:1g.5gb:2,gpu:t4:2"],
}
CLUSTER = parse_kinds(
    "\n".join(f"{start}|4|64|256000|up|idle|(null)|{gpus}" for start, kinds in NODES.items() for gpus in kinds)
)


@pytest.fixture(autouse=True)
def without_running(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(measure, "run_study", lambda *_, **__: 0)
    Path("train.py").touch()


def test_the_words_reach_the_study_as_they_were_typed():
    words = ["python", "train.py", "--devices", "a b", "--", "$HOME;", "on", "1e3", "é\n'", '{"k": 1}']
    assert main(["measure", "--devices", "4,2", "--", *words]) == 0
    experiment = load_study([CONFIG]).experiments["speed"]
    assert (experiment.command, experiment.workdir, experiment.code) == (words, "..", ["../train.py"])
    assert (experiment.devices, experiment.baseline_devices, experiment.model) == ([2, 4], 2, ["train"])


def test_a_trace_is_asked_for_by_its_own_flag():
    for flags in ([], ["--trace"]):
        assert main(["measure", "--devices", "1", *flags, "--", "python", "train.py"]) == 0
        assert load_study([CONFIG]).experiments["speed"].profile == bool(flags)


def test_its_own_config_is_replaced_and_an_edited_one_never(capsys):
    for devices in ("1", "1,2"):
        assert main(["measure", "--devices", devices, "--", "python", "train.py"]) == 0
    CONFIG.write_text(edited := CONFIG.read_text() + "# mine\n")
    assert main(["measure", "--devices", "1,2", "--", "python", "train.py"]) == 1
    assert (CONFIG.read_text(), "a study of your own" in capsys.readouterr().err) == (edited, True)


@pytest.mark.parametrize(
    ("line", "message"),
    [("--", "give the command"), ("--out train.py -- python", "is a file"), ("-- python train.py {wdth}", "wdth")],
)
def test_a_line_that_cannot_work_writes_nothing(capsys, line, message):
    assert main(["measure", "--devices", "1", *shlex.split(line)]) == 1
    assert (message in capsys.readouterr().err, CONFIG.parents[1].exists()) == (True, False)


def on_cluster(flags, kinds=CLUSTER):
    arguments = parser_for_all().parse_args(["measure", "--devices", "1", *flags.split()])
    return of_cluster(arguments, kinds, arguments.partition)


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("--partition gpu", ("gpu", 4, 4)),
        ("--partition small", ("gpu", 4, 2)),
        ("--partition batch", ("cpu", 32, 1)),
        ("--device cpu --cpus-per-device 8", ("cpu", 4, 8)),
    ],
)
def test_a_partition_s_nodes_give_the_hardware(flags, expected):
    hardware = on_cluster(flags)
    assert (hardware["device"], hardware["devices_per_node"], hardware["cpus_per_device"]) == expected


def test_a_default_partition_without_gpus_names_those_that_have_some(capsys):
    assert on_cluster("")["device"] == "cpu"
    assert "For GPUs, give --partition one of: gpu, small." in capsys.readouterr().out


@pytest.mark.parametrize(
    ("flags", "message"), [("--device gpu", "one of: gpu, small"), ("--partition gpus", "no partition gpus")]
)
def test_hardware_that_the_cluster_lacks_is_refused(flags, message):
    with pytest.raises(StudyError, match=message):
        on_cluster(flags)

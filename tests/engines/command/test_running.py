import json
import sys

import pytest
from pages import Page
from pictures import write
from support import COMMAND, ROOT, StudyFolder, run, study_of, succeeded, wait_for

from scalestudy.cli.main import main
from scalestudy.config.load import load_study
from scalestudy.engines.command.printed import PrintedLines, started_at
from scalestudy.launch.environments import Environment
from scalestudy.results.columns import HEADERS
from scalestudy.store.attempts import Attempt
from scalestudy.store.rank_trace import read_rank_trace

pytestmark = pytest.mark.slow

SAYS_ALL = """
import json, os, socket, sys
names = ["RANK", "LOCAL_RANK", "WORLD_SIZE", "MASTER_ADDR"]
json.dump([sys.argv[2:], [os.environ[name] for name in names]], open(f"{sys.argv[1]}/{os.environ['RANK']}.json", "w"))
if os.environ["RANK"] == "0":
    socket.socket().bind((os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"])))
assert os.get_terminal_size().columns > 100 and os.environ["CUDA_VISIBLE_DEVICES"] == ""
for speed in (1, 100, 100):
    print(f"\\x1b[1mspeed\\x1b[0m {speed * (1 + 8 * int(os.environ['RANK']))} rate 7", end="\\r")
"""


@pytest.fixture
def program(here, tmp_path):
    def planned(text, words="", **settings):
        write(tmp_path, {"train.py": text})
        experiment = {"command": f"{sys.executable} train.py {words}", "code": "train.py", "untimed_steps": 1}
        experiment |= {"devices": 2, "baseline_devices": 2}
        folder = here(study_of(COMMAND | experiment | settings))
        return folder, *folder.freeze()

    return planned


@pytest.mark.parametrize(("processes", "ranks"), [("per_device", 2), ("per_node", 1)])
def test_each_process_gets_torchrun_s_variables_and_each_value_as_one_argument(program, processes, ranks):
    odd = "a b; $(touch x) '{seed}"
    words = "{output_dir} {odd} --b={batch_per_device}/{global_batch} {devices} {nodes} {lr} {seed}"
    settings = {"params": {"odd": odd}, "lr": 0.00001, "processes": processes, "metrics_scope": "device"}
    folder, name = program(SAYS_ALL, words, **settings)
    succeeded(folder.job("train", name))
    said = [json.loads(path.read_text()) for path in sorted(folder.attempt(name).glob("output/*"))]
    arguments = [odd, "--b=8/16", "2", "1", "1e-05", "0"]
    assert said == [[arguments, [str(rank), str(rank), str(ranks), "127.0.0.1"]] for rank in range(ranks)]
    assert folder.record(name, "outcome")["samples_per_second"] == 200
    for rank in range(ranks):
        attempt = Attempt(folder.attempt(name))
        trace, lines = read_rank_trace(attempt.rank_trace(rank)), list(PrintedLines(attempt, rank))
        assert [line.text for line in lines] == [f"speed {speed * (1 + 8 * rank)} rate 7" for speed in (1, 100, 100)]
        times = [started_at(attempt, rank) + line.seconds for line in lines]
        assert trace.last_of("start")["time"] < times[0] <= times[-1] < trace.last_of("end")["time"]


def test_a_pattern_that_never_matches_shows_the_last_lines_and_a_fixed_one_needs_no_new_run(program):
    folder, name = program(SAYS_ALL, "{output_dir}", metrics=r"sped (?P<samples_per_second>\d+)")
    done = folder.job("train", name)
    assert (done.returncode, "speed 100 rate 7" in done.stdout, "matches the pattern 'sped" in done.stdout) == (
        1,
        True,
        True,
    )
    study = load_study().model_dump(mode="json", exclude_unset=True)
    study["experiments"]["one"]["metrics"] = r"rate (?P<samples_per_second>\d+)"
    study["experiments"]["one"]["untimed_steps"] = 3
    (fixed,) = folder.configure(study).freeze()
    succeeded(folder.job("train", fixed))
    assert folder.record(fixed, "outcome")["samples_per_second"] == 7
    assert "untimed_steps" in folder.record(fixed, "provenance")["unreliable"]
    assert not (folder.attempt(fixed) / "output").exists()


@pytest.mark.parametrize(
    ("text", "settings", "said"),
    [
        (
            "import os, time\nprint('speed 5')\ntime.sleep(int(os.environ['RANK']))\nassert os.environ['RANK'] == '0'",
            {},
            "rank-1 exited with status 1: AssertionError",
        ),
        ("import os, time\nos.fork()\nprint('speed 5')\ntime.sleep(600)", {"stall_seconds": 1}, "no progress"),
    ],
    ids=["another rank fails later", "it hangs"],
)
def test_a_program_that_fails_or_hangs_gives_no_result_and_leaves_nothing_running(program, text, settings, said):
    folder, name = program(text, **settings)
    assert said in folder.job("train", name).stdout
    assert folder.record(name, "outcome")["status"] == "failed"
    assert wait_for(lambda: not folder.processes(), seconds=5)


def test_code_that_is_edited_while_its_job_waits_is_not_run(program, tmp_path):
    folder, name = program("print('speed 5')")
    write(tmp_path, {"train.py": "print('speed 500')"})
    assert "train.py has been edited since the cell was planned" in folder.job("train", name).stdout


LANGUAGE_MODEL = """
import sys, time
for step in range(1, 7):
    time.sleep(0.02)
    print(f"step {step} val loss {3 / step if sys.argv[1] != '9' else 'nan'}")
time.sleep(600 * (sys.argv[1] == '9'))
"""


def test_a_language_model_has_tokens_a_loss_for_its_target_and_stops_when_it_diverges(program):
    settings = {
        "measure": "convergence",
        "lr": [1, 9],
        "target": {"val_loss": 1},
        "unit": "tokens",
        "tokens_per_sample": 9,
    }
    settings |= {"metrics": r"step (?P<step>\d+) val loss (?P<val_loss>\S+)", "metrics_scope": None}
    folder, *names = program(LANGUAGE_MODEL, "{lr}", **settings)
    for name in names:
        succeeded(folder.job("train", name))
    assert main(["report"]) == 0
    table = folder.table("convergence")
    assert (table["samples_to_target"][0], table["diverged"].tolist()) == (48, [0, 1])
    page = Page.at(folder.report).text
    clock = "its clock includes the program's own start-up and evaluation"
    for words in ("tokens/s", clock):
        assert words in page.lower()
    assert Page.at(folder.report).rows("convergence")[0]["Val. loss"] == "0.500"
    assert "missed target" not in page.lower()  # To train for longer would not help the run that diverged.


@pytest.mark.needs("a network namespace", programs=["unshare", "ip"], root=True)
@pytest.mark.timeout(900)  # It may be the first to need PyTorch's environment.
def test_the_worked_example_is_tuned_and_reported(tmp_path):
    study = load_study([ROOT / "config/studies/own-command.yaml"]).model_dump(mode="json", exclude_unset=True)
    smaller = {"repeats": 1, "epochs": 3, "devices": 2, "baseline_devices": 2, "tune": {"lr": 0.03, "batch": 64}}
    folder = StudyFolder.create(tmp_path, study_of(study["experiments"]["rings"] | smaller))
    Environment("torch").ensure()
    # PyTorch's usual rendezvous listens on every interface.
    alone = ["unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "-"]
    succeeded(run([*alone, *folder.snakemake_command()], cwd=tmp_path))
    table = folder.table("convergence")
    assert table[["devices", "lr", "target_status"]].to_numpy().tolist() == [[2, 0.03, "reached"]]
    assert table["test_accuracy"].min() > 0.97
    assert folder.table("scaling")["samples_per_second"].gt(0).all()

    with_params = {path.stem for path in tmp_path.glob("results/trial/*.csv")} - {"layouts", "nodes"}
    columns = {column for name in with_params for column in folder.table(name)}
    assert columns <= HEADERS, "a param could clash with a column that is not declared"

"""What is shown of a run, from made-up posts of its driver."""

import pytest

from scalestudy.cli.display import Display, time_left
from scalestudy.cli.standing import RunningJob, Standing
from scalestudy.workflow.progress import Failure, Job, Progress
from scalestudy.workflow.tracker import MOST_FAILURES

NOW = 1e9


def posted(**values):
    return Progress(driver_pid=1, study="trial", has_jobs=True, **values)


def running(seconds, age):
    return RunningJob(Job("train", "a", seconds), since=NOW - age)


@pytest.mark.parametrize(
    ("values", "jobs", "expected"),
    [
        ({"seconds_left": 600}, [running(200, age=120)], "about 8 min left"),
        ({"seconds_left": 600}, [running(60, age=120)], "about 9 min left"),
        ({"seconds_left": 600, "seconds_possible": 7200}, [running(60, age=0)], "10 min to 2.2 h left"),
        ({"seconds_left": 600}, [running(60, age=200)], "estimating the time left (over 9 min)"),
        ({"seconds_left": 20, "has_unknown_jobs": True}, [running(None, age=5)], "estimating the time left"),
        ({"seconds_left": 2400, "is_on_cluster": True}, [running(60, age=0)] * 4, "about 10 min left"),
        ({"seconds_left": 2400, "is_on_cluster": True}, [], "estimating the time left"),
        (
            {"seconds_left": 2400, "longest_seconds": 1800, "is_on_cluster": True},
            [running(60, age=0)] * 4,
            "about 30 min left",
        ),
    ],
)
def test_the_time_left(values, jobs, expected):
    assert time_left(Standing(posted(**values), tuple(jobs)), NOW) == expected


def test_a_piped_run_has_few_lines_however_many_cells_it_has_adds_or_loses(capsys):
    """`make run` may print 80. The verdict has up to 30, and the install and the closing lines 10."""
    rules = ["environment", "fetch", "pack", "train", "evaluate", "report"]
    output = "\n".join(f"line {number}" for number in range(40))
    failures = [Failure(Job("train", f"cell-{n}"), f"cause\n{n}", output, "log") for n in range(MOST_FAILURES)]
    with Display() as display:
        for ended in range(3000):
            progress = posted(
                cells_finished=ended,
                cells_left=1000 - ended // 3 + 200 * (ended % 7 == 0),
                has_unknown_jobs=ended % 11 == 0,
                failures=tuple(failures[: ended // 100]),
                warnings=("mind\nthe queue",) * (ended // 100),
            )
            display.show(Standing(progress, (RunningJob(Job(rules[ended % 6], "x")),)))
    lines = capsys.readouterr().out.splitlines()
    assert len(lines) <= 35
    assert "    line 39" in lines
    assert "Failed in training cell-4: cause 4 (log: log)" in lines
    assert len([line for line in lines if " cells, " in line]) >= 10

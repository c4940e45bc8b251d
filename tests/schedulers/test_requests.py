import pytest
from support import LEARN, SPEED, cells_of, store_result, study_of

from scalestudy.cli.main import main
from scalestudy.config.load import load_study
from scalestudy.core.errors import StudyError
from scalestudy.plan.preflight import device_hours, planned_jobs
from scalestudy.plan.state import Plan

GPUS = {"device": "gpu", "label": "a", "devices_per_node": 8}


def cost():
    plan = Plan(load_study())
    return len(plan.jobs_left), device_hours(planned_jobs(plan, plan.jobs_left))


def test_a_cell_that_takes_whole_nodes_costs_all_their_devices(here):
    folder = here(study_of(SPEED | {"devices": 12, "time_limit_minutes": 30}, hardware=GPUS))
    assert cost() == (2, (8 + 16) / 2)
    store_result(next(iter(folder.cells().values())))
    assert cost() == (1, 16 / 2)


def test_a_convergence_cell_costs_its_continuations_and_its_evaluation(here):
    here(study_of(LEARN | {"devices": 4, "time_limit_minutes": 60, "continuations": 1}, hardware=GPUS))
    assert cost() == (5, pytest.approx((1 + 4) * 2 + 2 / 3))


def test_plan_shows_the_cost_and_refuses_a_study_over_its_budget(here, capsys):
    here(study_of(SPEED | {"devices": 16}, hardware=GPUS, max_device_hours=7))
    assert main(["plan", "--profile", "slurm"]) == 1
    shown = capsys.readouterr()
    assert "2 jobs of up to 2 nodes, at most 8.0 device-hours" in shown.out
    assert "max_device_hours" in shown.err


def test_only_settings_that_choose_hardware_rename_a_cell():
    def names(**site):
        return cells_of(SPEED, hardware=GPUS, slurm=site)

    others = {"account": "a", "partition": "b", "qos": "c", "exclusive": False, "interface": "ib0", "setup": "true"}
    assert names() == names(**others, container="env", sbatch_flags="--nice=1")
    assert len({names()[0], names(gpu_type="v100")[0], names(constraint="v100")[0]}) == 3
    assert cells_of(SPEED | {"time_limit_minutes": 5, "memory_gb": 1}) == cells_of(SPEED)


def test_a_study_overrides_the_site_key_by_key(here):
    folder = here(study_of(SPEED, slurm={"partition": "debug"}))
    (folder.path / "slurm/site.yaml").write_text("account: 0123\npartition: gpu\n")
    assert (load_study().slurm.account, load_study().slurm.partition) == ("0123", "debug")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("acount: a", 'acount: unknown key "acount"; did you mean "account"'),
        ("sbatch_flags: [--time=5]", "use an experiment's time_limit_minutes"),
        ("sbatch_flags: [-N 2]", "not a long flag"),
        ("container: sh -c 'a", "No closing quotation"),
        ("partition: a b", "one word"),
        ("just words", "key: value"),
    ],
)
def test_a_mistake_in_the_site_s_file_names_the_file_and_the_fix(here, text, message):
    (here(study_of(SPEED)).path / "slurm/site.yaml").write_text(text)
    with pytest.raises(StudyError, match=f"^slurm/site.yaml: .*{message}"):
        load_study()

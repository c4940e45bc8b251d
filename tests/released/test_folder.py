"""All that a release stored is read whole, and nothing in it is taken to need training."""

import json
import re

import h5py
import numpy as np
import pytest
from released.opening import CELL_NAME, files_in, printed_by, scalestudy
from released.tables import assert_holds, from_csv, from_study_file

from scalestudy import load
from scalestudy.store.trace import read_curve

FINISHED = {"finished": "config/config.yaml", "tokens": "config/tokens.yaml", "slower": "config/slower.yaml"}


def tables_in(folder):
    return {path.name: from_csv(path.read_text()) for path in folder.glob("*.csv")}


def assert_renewed(folder, released, corrections):
    """The folder has the files of the released one, and its tables hold the released ones."""
    assert set(files_in(folder)) >= {name for name in files_in(released) if not name.startswith(".")}
    for name, table in tables_in(released).items():
        assert_holds(from_csv((folder / name).read_text()), table, name.removesuffix(".csv"), corrections)


def assert_holds_group(group, released):
    """An HDF5 group has the released one's arrays, and at least the released keys in each attribute of JSON."""
    for name, value in released.attrs.items():
        if isinstance(value, str):
            assert json.loads(group.attrs[name]).items() >= json.loads(value).items(), f"{released.name}: {name}"
        else:
            assert group.attrs[name] == value, f"{released.name}: {name}"
    for name, member in released.items():
        if isinstance(member, h5py.Group):
            assert_holds_group(group[name], member)
        else:
            np.testing.assert_array_equal(group[name][()], member[()], err_msg=member.name)


@pytest.mark.parametrize("name", FINISHED)
def test_a_finished_study_has_nothing_left_to_train(study, name):
    cells = from_csv((study / "results" / name / "cells.csv").read_text())
    plan = printed_by(study, f"plan --configfile {FINISHED[name]}")
    assert f"{cells['cell'].nunique()} finished, 0 to train, 0 to evaluate" in plan
    assert not CELL_NAME.search(plan)
    status = printed_by(study, f"status --configfile {FINISHED[name]}")
    listed = {tuple(line.split()[:2]) for line in status.splitlines() if CELL_NAME.match(line)}
    assert listed == set(zip(cells["cell"], cells["status"], strict=True))


def test_the_results_stay_in_use_without_their_source_and_packed_data(study):
    (study / "shapes").rename(study / "moved")
    (study / "results/data").rename(study / "packed")
    assert "0 to train, 0 to evaluate" in printed_by(study, "plan")


@pytest.mark.slow
def test_traces_that_were_deleted_to_save_room_come_back_from_the_report(release, study):
    released = tables_in(study / "results/finished")
    traces = {path: read_curve(path) for path in study.glob("results/cells/*/attempts/*/trace.h5")}
    for path in [*traces, *study.glob("results/cells/command-*/attempts/*/printed.tsv")]:
        path.unlink()
    assert "0 finished, 0 to train" in printed_by(study, "plan --profile slurm")

    printed_by(study, "report")

    assert "0 to train, 0 to evaluate" in printed_by(study, "plan")
    for name in released["cells.csv"]["cell"]:
        path = max(study.glob(f"results/cells/{name}/attempts/*/trace.h5"))
        assert repr(read_curve(path)) == repr(traces[path])
    for name in ("scaling", "convergence", "tuning"):
        renewed = from_csv((study / f"results/finished/{name}.csv").read_text())
        assert_holds(renewed, released[f"{name}.csv"], name, release.corrections("finished"))


def test_the_copy_of_another_run_never_stands_in_for_a_trace(study):
    (attempt,) = study.glob("results/cells/lenet-d1-*/attempts/0001")
    provenance = json.loads((attempt / "provenance.json").read_text())
    (attempt / "provenance.json").write_text(json.dumps(provenance | {"started": "2030-01-01T00:00:00+00:00"}))
    (attempt / "trace.h5").unlink()
    assert "trains the cell again" in printed_by(study, "plan")


def test_killed_cells_are_planned_to_resume_on_the_packed_data(study):
    killed = [folder.name for folder in (study.parent / "expected").iterdir()]
    plan = printed_by(study, "plan --profile slurm --configfile config/unfinished.yaml")
    assert sorted(CELL_NAME.findall(plan)) == sorted(killed)
    assert len(re.findall(r" resume$", plan, re.MULTILINE)) == len(killed)
    assert f"On SLURM: {2 * len(killed)} jobs" in plan  # Each trains and is evaluated. No job packs.


def test_the_report_has_every_released_table_column_and_value(release, study, tmp_path):
    released, renewed = (study / "results/finished").rename(tmp_path / "released"), study / "results/finished"
    assert all(len(table) for table in tables_in(released).values())
    stored = {name: (study / "results/cells" / name).read_bytes() for name in files_in(study / "results/cells")}

    assert "no cause was recorded" in printed_by(study, "report")

    assert_renewed(renewed, released, release.corrections("finished"))
    diagnosis = load(renewed).diagnosis.query("devices > baseline_devices")
    assert set(diagnosis["evidence"]) == {"not recorded"}
    assert diagnosis["share"].tolist() == pytest.approx((1 - diagnosis["efficiency"]).tolist(), abs=1e-5)
    tables = from_study_file(renewed / "study.h5")
    for name, table in from_study_file(released / "study.h5").items():
        assert_holds(tables[name], table, name, release.corrections("finished"))
    with h5py.File(renewed / "study.h5") as file, h5py.File(released / "study.h5") as released_file:
        assert set(file.attrs) >= set(released_file.attrs)
        assert_holds_group(file["cells"], released_file["cells"])
    assert all((study / "results/cells" / name).read_bytes() == content for name, content in stored.items())


def test_a_released_report_opens_without_a_diagnosis(study):
    for path in ("results/finished", "results/finished/study.h5", "audit"):
        assert load(study / path).diagnosis.empty
    assert load(study / "results/finished").plot("steps").axes[0].patches


def test_the_report_of_a_study_in_tokens_has_the_released_values(release, study, tmp_path):
    released = (study / "results/tokens").rename(tmp_path / "released")
    printed_by(study, "report --configfile config/tokens.yaml")
    assert_renewed(study / "results/tokens", released, release.corrections("tokens"))


def test_an_audit_has_every_released_table_column_and_value(release, study):
    printed_by(study, "audit examples/mxnet-2016.csv examples/accuracies.csv --out fresh --devices 128 --device P40")
    assert_renewed(study / "fresh", study / "audit", release.corrections("audit"))
    statuses, tables = [], []
    for other in ("audit", "fresh"):
        statuses.append(scalestudy(study, f"compare audit {other} --out with-{other}").status)
        table = from_csv((study / f"with-{other}/comparison.csv").read_text())
        # The release's tables have no doubts, and no interval of an accuracy, so the verdicts may differ.
        tables.append(table[["series", "devices", "global_batch", "figure", "a", "b", "ratio"]])
    assert statuses[0] == statuses[1]
    assert tables[0].to_dict("records") == tables[1].to_dict("records") != []

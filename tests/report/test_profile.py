"""What the tables and the page make of a stored profile, and of a network cell's adapters."""

import pytest
from pages import Page
from support import COMMAND, SPEED, cells_of, store_result, study_of

from scalestudy.cli.main import main
from scalestudy.core.errors import StudyError


def rank_profile(rank, computing, communication):
    seconds = {"computing_seconds": computing, "communication_seconds": communication, "idle_seconds": 0.1}
    return {"rank": rank, "trace": f"0001/profile/rank-{rank}.json.gz", "steps": 3, **seconds}


def test_the_key_renames_no_cell_and_a_command_needs_the_probe_for_it():
    assert cells_of(SPEED | {"profile": True}) == cells_of(SPEED)
    with pytest.raises(StudyError, match="only the probe can start"):
        cells_of(COMMAND | {"profile": True})


def test_a_cell_has_its_typical_rank_s_figures_or_a_note_of_why_it_has_none(here):
    folder = here(study_of(SPEED | {"devices": [2, 4], "profile": True}))
    earlier, broken, whole = sorted(folder.cells().values(), key=lambda cell: cell.devices)
    store_result(earlier)
    store_result(broken, profile={"ranks": [], "fault": "on rank 0, <b>Boom</b>"})
    ranks = [rank_profile(0, 0.9, 0), rank_profile(2, 0.6, 0.3), rank_profile(3, 0.5, 0.4)]
    store_result(whole, step_seconds=0.8, profile={"ranks": ranks, "fault": ""})
    assert main(["report"]) == 0
    cells = folder.table("cells").set_index("devices")
    assert f"`scalestudy rerun {earlier.name}`" in cells["note"][1]
    assert "no usable trace: on rank 0, <b>Boom</b>" in cells["note"][2]
    figures = cells.filter(like="profile_")
    assert figures.loc[[1, 2]].isna().all(axis=None)
    assert figures.loc[4].tolist() == [
        0.6,
        0.3,
        0.1,
        f"results/cells/{whole.name}/attempts/0001/profile/rank-2.json.gz",
    ]
    page = folder.report.read_text()
    assert ("30.0% is exposed communication" in page, "rank-3.json.gz" in page, "<b>Boom" in page) == (
        True,
        True,
        False,
    )


def test_a_network_cell_s_link_is_set_beside_what_its_adapters_allow(here):
    experiment = {"measure": "network", "devices": 2, "repeats": 1}
    folder = here(study_of(experiment, hardware={"devices_per_node": 1}))
    (cell,) = folder.cells().values()
    store_result(cell, transport="rdma", latency_seconds=1e-5, bytes_per_second=12e9, link_gbits=96, adapter_gbits=200)
    assert main(["report"]) == 0
    (path,) = folder.table("network").to_dict("records")
    assert (path["allowed_bus_bytes_per_second"], path["share_of_adapters"]) == pytest.approx((24e9, 0.5))
    assert folder.table("cells")["adapter_gbits"].tolist() == [200]
    (row,) = Page.at(folder.report).rows("network")
    assert (row["Its adapters (Gbit/s)"], row["Share of them used"]) == ("200", "50.0%")

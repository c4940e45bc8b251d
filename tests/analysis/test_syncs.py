from pages import Page
from support import LEARN, store_result, study_of, succeeded


def test_algorithms_are_ranked_by_time_to_target_and_not_by_speed(here):
    syncs = {"sync": ["local-sgd", "allreduce", "sharded", "fp16"], "params": {"k": [4, 8]}, "devices": 2, "repeats": 3}
    folder = here(study_of(LEARN | syncs | {"target": {"val_accuracy": 0.9}}))
    runs = {"none": (100, 1), "allreduce": (150, 1), "sharded": (220, 1), "fp16": (219, 1), 4: (300, 2), 8: (400, 9)}
    for cell in folder.cells().values():
        speed, epochs = runs[cell.options.get("k", cell.sync)]
        store_result(cell, speed + cell.seed, [0.95 if part >= 40 * epochs else 0.5 for part in range(1, 121)])
    succeeded(folder.scalestudy("report"))
    table = folder.table("syncs")
    assert list(zip(table["algorithm"], table["verdict"], strict=True)) == [
        ("sharded", "first"),
        ("fp16", "within noise"),
        ("allreduce", "behind"),
        ("local-sgd k=4", "behind"),
        ("local-sgd k=8", "not reached"),
    ]
    assert table["k"].dropna().tolist() == [4, 8]
    section = Page.at(folder.report).section("syncs")
    assert "sharded is soonest at the target" in section
    assert "local-sgd k=8 does more samples a second" in section
    assert "above 100%: the sync also splits the optimiser" in folder.report.read_text()

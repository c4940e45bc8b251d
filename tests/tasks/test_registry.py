import math
import sys

import pytest
from support import COMMAND, LEARN, SPEED, cells_of, dataset_of, run, succeeded

from scalestudy.core.errors import StudyError
from scalestudy.tasks.interfaces import PackingCost
from scalestudy.tasks.metric import ACCURACY, LOSS
from scalestudy.tasks.registry import dataset_from_json, task_named, task_of

# As the first release named them.
NAMED = {
    "resnet20-d2-b64-allreduce-s0-86072d53fa53": LEARN
    | {"engine": "torch", "model": "resnet20", "dataset": "cifar10", "devices": 2}
    | {"augmentation": "heavy", "label_smoothing": 0.1},
    "inceptionv3-d1-b8-none-s0-e156b62f09b2": SPEED
    | {"model": "inceptionv3", "dataset": "imagenet", "augmentation": "medium"},
    "vgg16-d2-b16-local-sgd-s0-97a2e3133514": SPEED
    | {"engine": "torch", "model": "vgg16", "image_size": 64, "sync": "local-sgd", "steps": 8, "devices": 2},
    "net.py_build-d1-b8-none-s0-321b0ac17373": SPEED | {"model": "net.py:build", "dataset": "mnist"},
    "lenet-d8-b256-simulated-s0-ebbd490cc0c6": LEARN | {"simulate": True, "devices": 8},
    "command-d2-b16-unknown-s0-0bd8dc0f41a9": COMMAND | {"devices": 2},
    "network-d2-b0-allreduce-s0-1b226600c102": {"measure": "network", "repeats": 1},
}


@pytest.mark.parametrize("name", NAMED)
def test_every_kind_of_released_cell_is_of_images_and_keeps_its_name(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "net.py").write_text("def build(classes): ...\n")
    cell = cells_of(NAMED[name])[-1]
    assert (cell.name, task_of(cell).name) == (name, "images")


def test_a_task_and_its_metrics_are_found_with_the_standard_library_alone():
    program = "from scalestudy.tasks.registry import task_of_model; print(task_of_model('lenet').metrics[0].name)"
    without_packages = f"import sys; sys.path = [path for path in sys.path if 'site-packages' not in path]; {program}"
    assert succeeded(run([sys.executable, "-c", f"import scalestudy; {without_packages}"])) == "accuracy\n"


def test_a_dataset_of_a_task_from_a_later_release_is_refused():
    with pytest.raises(StudyError, match='does not know the task "speech"; upgrade'):
        dataset_from_json({"task": "speech"})


def test_a_metric_reaches_its_target_in_its_own_direction():
    scores = (0.4, 0.5, 0.6, math.nan)
    assert [ACCURACY.reaches(score, 0.5) for score in scores] == [False, True, True, False]
    assert [LOSS.reaches(score, 0.5) for score in scores] == [True, True, False, False]


@pytest.mark.parametrize(("source", "cost"), [("cifar10", PackingCost(1, 0)), ("imagenet", PackingCost(8, 167))])
def test_packing_asks_for_more_only_for_many_photos(source, cost):
    assert task_named("images").packing_cost(dataset_of({"source": source})) == cost

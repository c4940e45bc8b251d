import json
import re

import pytest
from support import LEARN, SPEED, in_mxnet, study_of, succeeded

from scalestudy.tasks.images.model_names import MODELS

pytestmark = pytest.mark.slow

# Detection, segmentation, pose, depth, tracking and video, and models quantised for inference.
OTHER_TASKS = (
    "ssd|rcnn|yolo|center_net|fcn|psp|deeplab|icnet|fastscnn|danet|_s$|pose|depth|siamrpn|kinetics|ucf101|hmdb51"
)
OTHER_TASKS += "|sthsthv2|custom|feat|int8"


def test_the_catalogue_has_every_classifier_of_gluoncv_and_each_takes_its_input():
    models = MODELS["mxnet"]
    found = json.loads(in_mxnet("zoo.py", *(f"{name}:{model.image_size}" for name, model in models.items())))
    assert found["widths"] == {name: [7] for name in models}
    assert {name for name in found["zoo"] if not re.search(OTHER_TASKS, name)} - models.keys() == set()


def test_a_model_with_batch_norm_is_saved_as_it_was_validated(here):
    small = {"small": {"source": "mnist-5k", "val_fraction": 0.04, "test_fraction": 0.04}}
    folder = here(
        study_of(LEARN | {"model": "resnet20", "dataset": "small", "devices": 2, "epochs": 0.03}, datasets=small)
    )
    _, name = folder.freeze()
    succeeded(folder.job("train", name))
    succeeded(folder.job("evaluate", name))
    assert any(values.any() for key, values in folder.weights(name).items() if key.endswith("running_mean"))
    assert folder.record(name, "evaluation")["test_images"] == 200


def test_an_image_too_small_for_the_model_names_the_key(here):
    folder = here(study_of(SPEED | {"image_size": 6}))
    (name,) = folder.freeze()
    assert "cannot take images of 6 pixels; remove or raise `image_size`" in folder.job("train", name).stdout

"""The fields of a cell that are about images: its data, and the shape of its model's input."""

from typing import Any

from scalestudy.config.image_keys import DatasetConfig
from scalestudy.core.cell import SYNTHETIC
from scalestudy.tasks.images.dataset import Dataset
from scalestudy.tasks.images.model_names import MODELS, ModelInput

NO_INPUT = {"image_size": 0, "channels": 0, "classes": 0}  # For a cell that builds no model: a command's, a network's.


def input_fields(point: dict[str, Any], dataset: Dataset | None, settings: DatasetConfig | None) -> dict[str, Any]:
    """`dataset` is None for synthetic data, whose `settings` may then give the channels and the classes."""
    model = MODELS[point["engine"]].get(point["model"]) or _input_of_own_model(dataset)
    data = dataset.facts if dataset else settings
    return {
        "dataset_digest": dataset.digest if dataset else SYNTHETIC,
        "augmentation": point["augmentation"] if dataset else "none",
        "image_size": point["image_size"] or model.image_size,
        "channels": data.channels if data and data.channels and model.any_channels else model.channels,
        "classes": data.classes if data and data.classes else model.classes,
    }


def _input_of_own_model(dataset: Dataset | None) -> ModelInput:
    """A user's model takes small images at their own size, and any others at the usual one."""
    if dataset and dataset.side:
        return ModelInput(dataset.side, any_channels=True)
    return ModelInput(any_channels=True)

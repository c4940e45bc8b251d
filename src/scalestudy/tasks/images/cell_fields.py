"""The fields of a cell that are about images: its data, and the shape of its model's input."""

from typing import Any

from scalestudy.core.cell import SYNTHETIC
from scalestudy.tasks.images.dataset import ImageDataset
from scalestudy.tasks.images.model_names import MODELS, ModelInput


def cell_fields(point: dict[str, Any], dataset: ImageDataset | None, settings: dict[str, Any]) -> dict[str, Any]:
    """`dataset` is None for synthetic data, whose `settings` may then give the channels and the classes."""
    model = MODELS[point["engine"]].get(point["model"]) or _input_of_own_model(dataset)
    channels = dataset.facts.channels if dataset else settings.get("channels")
    classes = dataset.facts.classes if dataset else settings.get("classes")
    return {
        "dataset_digest": dataset.digest if dataset else SYNTHETIC,
        "augmentation": point["augmentation"] if dataset else "none",
        "image_size": point["image_size"] or model.image_size,
        "channels": channels if channels and model.any_channels else model.channels,
        "classes": classes or model.classes,
    }


def _input_of_own_model(dataset: ImageDataset | None) -> ModelInput:
    """A user's model takes small images at their own size, and any others at the usual one."""
    if dataset and dataset.side:
        return ModelInput(dataset.side, any_channels=True)
    return ModelInput(any_channels=True)

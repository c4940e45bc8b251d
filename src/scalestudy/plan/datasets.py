"""A study's datasets with their digests. A source is read again only when a name, a size or a time has changed."""

import hashlib
import sys
from pathlib import Path
from typing import Any

from scalestudy.config import schema
from scalestudy.config.experiments import BuiltInTraining
from scalestudy.config.image_validation import datasets_of
from scalestudy.config.refusals import unknown
from scalestudy.core.cell import SYNTHETIC
from scalestudy.core.errors import StudyError
from scalestudy.core.files import read_json, write_json
from scalestudy.store.root import Store
from scalestudy.tasks.interfaces import Dataset, Task
from scalestudy.tasks.registry import task_of_model


def resolve(study: schema.Study, store: Store) -> dict[str, Dataset]:
    """The datasets that an experiment uses, without synthetic data. Each is its task's own kind of `Dataset`."""
    tasks = _tasks_by_dataset(study)
    datasets = {}
    for name, settings in datasets_of(study).items():
        if name not in tasks or settings.source == SYNTHETIC:
            continue
        task = tasks[name]
        try:
            is_named = settings.source in task.named_sources
            survey = None if is_named else _survey(task, settings.source, settings.root, store)
            datasets[name] = task.resolve(settings.model_dump(), settings.model_fields_set, survey)
        except StudyError as error:
            raise StudyError(f"datasets.{name}: {error}") from error
    return datasets


def _tasks_by_dataset(study: schema.Study) -> dict[str, Task]:
    """The task of the models that train on each dataset. A command's dataset is only a label."""
    tasks = {}
    for experiment in study.experiments.values():
        if isinstance(experiment, BuiltInTraining):
            for model in experiment.model:
                tasks.update(dict.fromkeys(experiment.dataset, task_of_model(model)))
    return tasks


def _survey(task: Task, source: str, root: str | None, store: Store) -> dict[str, Any]:
    """What the task finds in a source on disk. The answer is kept, so that the next plan need not read the source."""
    key = hashlib.sha256(ascii([source, root]).encode()).hexdigest()[:16]
    note = store.dataset_notes / f"source-{key}.json"
    earlier = read_json(note) if note.exists() else {}
    path = Path(source).expanduser()
    if not path.exists():
        if earlier:  # Results may have been copied to another machine.
            print(f"scalestudy: {source} is not there; it is taken to be as it was last seen", file=sys.stderr)
            return earlier
        message = f"the source {source} does not exist"
        if "/" not in source:
            message += f", and as a name it is an {unknown('source', source, [SYNTHETIC, *task.named_sources])}"
        raise StudyError(message)
    survey = task.survey(path, Path(root).expanduser() if root else None, earlier)
    if survey != earlier:
        write_json(note, survey)
    return survey

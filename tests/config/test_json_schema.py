import json

import jsonschema
import pytest
import yaml
from support import COMMAND, LEARN, ROOT, SPEED, study_of

from scalestudy import __version__
from scalestudy.config.json_schema import config_schema

SCHEMA = json.loads((ROOT / "config/config.schema.json").read_text())


def test_the_shipped_schema_is_current():
    assert config_schema() == SCHEMA, "run `make schema`"


@pytest.mark.parametrize("path", sorted(ROOT.glob("config/**/*.yaml")), ids=lambda path: path.stem)
def test_an_editor_takes_each_shipped_study(path):
    assert not list(jsonschema.Draft202012Validator(SCHEMA).iter_errors(yaml.safe_load(path.read_text())))


@pytest.mark.parametrize("fault", [{"device": 2}, {"devices": [0]}, {"scaling": "both"}, {"batch": {"lenet": "x"}}])
def test_an_editor_marks_a_mistake(fault):
    jsonschema.validate(study_of(COMMAND | {"params": {"wide": [True, 3]}}), SCHEMA)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(study_of(SPEED | fault), SCHEMA)


@pytest.mark.parametrize(
    "experiment",
    [
        SPEED | {"epochs": 2},
        SPEED | {"metrics": "mlperf"},
        LEARN | {"steps": 2},
        LEARN | {"lr": 1e308},
        COMMAND | {"momentum": 0.5},
        COMMAND | {"engine": ["command"], "momentum": 0.5},
        {"measure": "network", "model": "lenet"},
        {"measure": "speed"},
        {"model": "lenet"},
    ],
)
def test_an_editor_marks_the_one_key_that_an_experiment_s_kind_does_not_take(experiment):
    assert len(list(jsonschema.Draft202012Validator(SCHEMA).iter_errors(study_of(experiment)))) == 1


def test_the_citation_has_this_version():
    assert yaml.safe_load((ROOT / "CITATION.cff").read_text())["version"] == __version__

import json

import pytest
from support import COMMAND, LEARN, ROOT, SPEED, cells_of, study_of

from scalestudy.config.devices import load_devices
from scalestudy.config.load import load_study, validate
from scalestudy.core.errors import StudyError

ONE = "name: a\nexperiments:\n  e0: &e0 {measure: throughput, model: lenet, repeats: 1}\n"


@pytest.fixture
def load(tmp_path):
    def from_text(text):
        (tmp_path / "a.yaml").write_text(text)
        return load_study([tmp_path / "a.yaml"])

    return from_text


def numbers_in(schema):
    if isinstance(schema, dict) and schema.get("type") in ("number", "integer"):
        yield schema
    if isinstance(schema, dict | list):
        for part in schema.values() if isinstance(schema, dict) else schema:
            yield from numbers_in(part)


def test_every_number_of_the_config_has_an_upper_limit():
    numbers = list(numbers_in(json.loads((ROOT / "config/config.schema.json").read_text())))
    assert len(numbers) > 50
    assert [number for number in numbers if not number.keys() & {"maximum", "exclusiveMaximum"}] == []


@pytest.mark.parametrize(
    ("key", "limit"), [("memory_gb", "1e+09"), ("lr", "1e+38"), ("epochs", "1e+15"), ("stall_seconds", "1e+100")]
)
def test_a_huge_number_is_refused_with_its_limit(key, limit):
    with pytest.raises(StudyError) as caught:
        validate(study_of(LEARN | {key: 1e308}))
    assert str(caught.value) == f"experiments.one.{key}: should be less than or equal to {limit}, not 1e+308"


def test_a_number_that_means_never_or_forces_a_divergence_is_taken():
    (cell,) = cells_of(LEARN | {"lr": 1e30, "checkpoint_seconds": 1e99, "stall_seconds": 1e99}, max_device_hours=1e99)
    assert cell.lr == 1e30


@pytest.mark.parametrize("params", [{"penalty": "1e308"}, {"inner_steps": "9" * 400}, {"penalty": "9" * 400}])
def test_a_huge_option_of_a_sync_is_refused(params):
    with pytest.raises(StudyError, match=r"conservative needs a (whole )?number of at most 1e\+38"):
        validate(study_of(SPEED | {"sync": "conservative", "params": params}))


@pytest.mark.parametrize("tflops", ["1e308", "1e-308"])
def test_a_device_s_figures_are_bounded(tmp_path, tflops):
    (tmp_path / "devices.yaml").write_text(f"L40: {{tflops: {tflops}}}")
    with pytest.raises(StudyError, match=r"L40.tflops: Input should be \w+ than or equal to 1e[-+]100$"):
        load_devices(tmp_path / "devices.yaml")


def test_what_if_lists_that_multiply_past_the_limit_are_refused():
    hundred = list(range(1, 101))
    what_if = {"devices": hundred, "compute_speedup": hundred[1:]}
    assert len(validate(study_of(SPEED, what_if=what_if)).what_if.devices) == 100
    with pytest.raises(StudyError, match="what_if: its lists make 20,000 combinations, over the limit of 10,000"):
        validate(study_of(SPEED, what_if=what_if | {"network_speedup": 2}))


@pytest.mark.parametrize("pattern", ["(" * 1000 + ")" * 1000, "a{99999999999999999999}"], ids=["nested", "count"])
def test_a_pattern_that_python_cannot_compile_is_refused(pattern):
    with pytest.raises(StudyError, match="metrics: a pattern has too many nested brackets"):
        validate(study_of(COMMAND | {"metrics": pattern}))


def doubling(template):
    """Forty lines, each of which names the one before it twice."""
    lines = [f"k{level}: &k{level} {template.format(f'*k{level - 1}')}" for level in range(1, 40)]
    return "\n".join(["k0: &k0 {a: 1}", *lines])


BOUNDLESS = {
    "brackets": ("name: " + "[" * 1000 + "]" * 1000, "line 1: lists and mappings are nested more than 100 deep"),
    "braces": ("name: " + "{a: " * 1000 + "}" * 1000, "line 1: lists and mappings are nested more than 100 deep"),
    "chain": ("k0: &k0 []\n" + "".join(f"k{n + 1}: &k{n + 1} [*k{n}]\n" for n in range(200)), "line 101: lists"),
    "aliases": (doubling("[{0}, {0}]"), "has over 10,000,000 values"),
    "merges": (doubling("{{<<: [{0}, {0}]}}"), "has over 10,000,000 values"),
    "cycle": ("name: a\nhardware: &self {label: *self}", r"line 2: \*self is used inside the value that it names"),
}


@pytest.mark.parametrize("case", BOUNDLESS)
def test_yaml_without_bounds_is_refused(load, case):
    text, message = BOUNDLESS[case]
    with pytest.raises(StudyError, match=f"a.yaml.*{message}"):
        load(text)


def test_a_long_chain_of_experiments_that_each_merge_the_last_is_taken(load):
    study = load(ONE + "".join(f"  e{n}: &e{n} {{<<: *e{n - 1}, seed: {n}}}\n" for n in range(1, 150)))
    assert (study.experiments["e149"].model, study.experiments["e149"].seed) == (["lenet"], 149)


def test_faults_are_counted_only_up_to_a_thousand():
    with pytest.raises(StudyError, match=r"\.\.\. and 5 more$"):
        validate(study_of(SPEED | {"sync": [f"{n}.py" for n in range(25)]}))
    with pytest.raises(StudyError, match=r"\.\.\. and at least 980 more$"):
        validate(study_of(SPEED | {"sync": [f"{n}.py" for n in range(5000)]}))

"""What `scalestudy advise` is asked: the flags, completed from the measured runs and from defaults."""

import argparse
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

from scalestudy.cli.layout_arguments import MOST_COUNTS
from scalestudy.cli.layout_sources import Measurements
from scalestudy.cli.remarks import tell
from scalestudy.config.devices import OWN_FILE, device_named_in, peak_tflops, unknown_device
from scalestudy.core.errors import StudyError
from scalestudy.layouts.config_json import read_transformer
from scalestudy.layouts.named import KNOWN_MODELS, known_model, plain_name
from scalestudy.layouts.records import Device, Layout, LayoutRun, Transformer, memory_gib_in
from scalestudy.results.published.layout_cells import Stated
from scalestudy.results.published.layout_defaults import NODE_SIZE, UNKNOWN_DEVICE
from scalestudy.results.published.layout_wanted import MeasuredRows
from scalestudy.stats.estimate import NAN

_PRECISIONS = ("bf16", "fp16", "fp32")  # The default is the first that a device has.
_MOST_SEQUENCES = 2**16  # A larger global batch was probably meant in tokens.


@dataclass(frozen=True)
class Question:
    run: LayoutRun  # Its layout is a stand-in.
    counts: list[int]
    global_batch: int
    model_file: Path | None

    @property
    def sequence_length(self) -> int:
        return int(self.run.sequence_length)


def question_from(arguments: argparse.Namespace, measured: Measurements) -> Question:
    counts = sorted(set(arguments.devices))
    if len(counts) > MOST_COUNTS:
        raise StudyError(f"--devices has {len(counts)} counts, and the most is {MOST_COUNTS}")
    flags = ("series", "model", "device", "precision", "sequence_length", "global_batch")
    given = {flag: getattr(arguments, flag) for flag in flags if getattr(arguments, flag)}
    shared = MeasuredRows([row.stated for row in measured.rows], measured.devices).common_values(given)
    asked = shared | given
    if measured.rows and not any("device" in row.stated for row in measured.rows):
        asked.setdefault("device", UNKNOWN_DEVICE)
    required = ("model", "device", "sequence_length", "global_batch")
    if lacking := [f"--{flag.replace('_', '-')}" for flag in required if flag not in asked]:
        why = ", since the measured runs do not share one" if measured.rows else ""
        raise StudyError(f"give {' and '.join(lacking)}{why}")
    if asked["global_batch"] > _MOST_SEQUENCES and asked["global_batch"] % asked["sequence_length"] == 0:
        sequences = asked["global_batch"] // asked["sequence_length"]
        tell([f"--global-batch counts sequences; if you meant {asked['global_batch']:,} tokens, give {sequences}."])

    model_file = _model_file(asked["model"], measured)
    device, precision = _device(asked, arguments, measured)
    alike = [run for run in measured.evidence.runs if run.device.name == device.name]
    run = LayoutRun(
        model=read_transformer(model_file) if model_file else _named_model(asked["model"], measured),
        sequence_length=asked["sequence_length"],
        layout=Layout(data_parallel=1),
        device=device,
        devices_per_node=arguments.devices_per_node or max((run.devices_per_node for run in alike), default=NODE_SIZE),
        precision=precision,
    )
    run = replace(run, software=_software(run, arguments.series, measured))
    return Question(run, counts, asked["global_batch"], model_file)


def _model_file(name: str, measured: Measurements) -> Path | None:
    """A measured model may have the name of a file, which then need not be there."""
    path = Path(name).expanduser()
    if name.endswith(".json"):
        return path if path.exists() or all(row.run.model.name != name for row in measured.rows) else None
    return path / "config.json" if not known_model(name) and (path / "config.json").is_file() else None


def _named_model(name: str, measured: Measurements) -> Transformer:
    shapes = list(
        dict.fromkeys(row.run.model for row in measured.rows if plain_name(row.run.model.name) == plain_name(name))
    )
    if len(shapes) > 1:
        raise StudyError(f'"{name}" has {len(shapes)} shapes among the measured runs; give each a name of its own')
    if model := next(iter(shapes), None) or known_model(name):
        return model
    names = dict.fromkeys([*(row.run.model.name for row in measured.rows), *KNOWN_MODELS])
    raise StudyError(f'unknown model "{name}"; choose from {", ".join(names)}, or give the path of a config.json')


def _device(asked: Stated, arguments: argparse.Namespace, measured: Measurements) -> tuple[Device, str]:
    """The device, and the precision that its peak is for."""
    entry = device_named_in(asked["device"], measured.devices)
    alike = [run for run in measured.evidence.runs if run.device.name.lower() == (entry or asked["device"]).lower()]
    if not (entry or alike or arguments.peak_tflops):
        problem = unknown_device(asked["device"], list(measured.devices), arguments.devices_file or OWN_FILE)
        raise StudyError(f"{problem}, or give its --peak-tflops and --memory-gib")
    able = [precision for precision in _PRECISIONS if entry and peak_tflops(measured.devices[entry], precision)]
    usual = Counter(run.precision for run in alike).most_common(1)
    precision = arguments.precision or next(iter([*(name for name, _ in usual), *able]), _PRECISIONS[0])
    device = Device.named(alike[0].device.name if alike else asked["device"], precision, measured.devices)
    device = device._replace(is_cpu=device.name.lower() == "cpu")
    if alike:
        in_name = NAN if entry and measured.devices[entry]["memory_gb"] else memory_gib_in(asked["device"])
        size = in_name if in_name > 0 else alike[0].device.memory_gib
        device = device._replace(memory_gib=size, is_cpu=alike[0].device.is_cpu)
    device = device._replace(
        peak_tflops=arguments.peak_tflops or device.peak_tflops, memory_gib=arguments.memory_gib or device.memory_gib
    )
    if not (alike or device.peak_tflops > 0):
        raise StudyError(f"no {precision} peak is known for the {entry}; give another --precision, or --peak-tflops")
    if not (alike or device.memory_gib > 0):
        raise StudyError(f"the size of the {device.name}'s memory is not known; give it with --memory-gib")
    return device, precision


def _software(run: LayoutRun, series: str | None, measured: Measurements) -> str:
    """That of the most runs among those that are most like the question."""
    runs = [row.run for row in measured.rows if row.has_result]
    if series:
        named = [row.run for row in measured.rows if series in (row.run.software, row.stated.get("series"))]
        if not named:
            choices = ", ".join(f'"{name}"' for name in dict.fromkeys(other.software for other in runs) if name)
            raise StudyError(
                f'no measured run is of the series "{series}"' + (f"; choose from {choices}" if choices else "")
            )
        runs = named
    runs = [other for other in runs if other.device.name == run.device.name] or runs
    runs = [other for other in runs if other.precision == run.precision] or runs
    runs = [other for other in runs if other.model == run.model] or runs
    by_use = [software for software, _ in Counter(other.software for other in runs).most_common()]
    if len(by_use) > 1:
        tell([f'It advises for the series "{by_use[0]}"; --series names another, such as "{by_use[1]}".'])
    return by_use[0] if by_use else ""

"""`scalestudy predict --at`."""

import argparse

from scalestudy.cli.goal_arguments import full_run_without_dataset
from scalestudy.cli.layout_answers import Answering, print_csv
from scalestudy.cli.layout_sources import Measurements
from scalestudy.cli.remarks import tell
from scalestudy.config.devices import OWN_FILE, device_named_in, load_devices, unknown_device
from scalestudy.core.defaults import ONE_OR_FEWEST
from scalestudy.core.errors import StudyError
from scalestudy.results.published.layout_columns import RESULTS, layout_columns
from scalestudy.results.published.layout_runs import read_wanted

_NO_SUCH_CHANGE = "the layout model knows only named devices, and networks as they were measured"
# The flags of a what-if that WANTED leaves no room for, each with what to do instead.
_UNHEEDED = {
    "devices": "give WANTED a row for each count",
    "device": "give WANTED a column `device`",
    "batch": "give WANTED a column `batch_per_device`",
    "compute_speedup": _NO_SUCH_CHANGE,
    "network_speedup": _NO_SUCH_CHANGE,
    "network_gbits": "give WANTED a column `all_reduce_gb_s`",
}


def predict_at(arguments: argparse.Namespace) -> None:
    _check_flags(arguments)
    full_run, devices = full_run_without_dataset(arguments), load_devices(arguments.devices_file)
    if arguments.measured_on and not device_named_in(arguments.measured_on, devices):
        raise StudyError(unknown_device(arguments.measured_on, list(devices), arguments.devices_file or OWN_FILE))
    measured = Measurements(devices, arguments.decimal, arguments.measured_on, arguments.column)
    sheet = measured.sheet(arguments.at)
    for path in arguments.tables:
        measured.add(path)
    if arguments.configfile or not arguments.tables:
        measured.add_study(arguments.configfile)
    measured.check_flags()
    wanted = read_wanted(sheet, measured.rows, devices, arguments.decimal, arguments.devices_per_node)
    tell(wanted.remarks)

    forecasts = measured.evidence.model.forecasts(wanted.runs)
    unknown = [forecast.gaps[0].text for forecast in forecasts if not forecast.tokens_per_second.is_known]
    if len(unknown) == len(forecasts):
        raise StudyError(unknown[0])
    tell(f"some rows have no speed: {why}" for why in unknown)
    answering = Answering(measured.evidence, full_run, arguments.price)
    results = [place for name, place in layout_columns(sheet).items() if name in RESULTS]
    rows = []
    for line, forecast in zip(sheet.lines, forecasts, strict=True):
        columns = answering.columns(answering.answer(forecast))
        as_typed = {
            header: text
            for place, (header, text) in enumerate(zip(sheet.header, line.cells, strict=True))
            if header and header not in columns and place not in results
        }
        rows.append(as_typed | columns)
    print_csv(rows)


def _check_flags(arguments: argparse.Namespace) -> None:
    for flag, instead in _UNHEEDED.items():
        if getattr(arguments, flag):
            raise StudyError(f"--{flag.replace('_', '-')} does not go with --at; {instead}")
    if arguments.baseline_devices not in (ONE_OR_FEWEST, 1):
        raise StudyError("--baseline-devices does not go with --at, which gives no speedups; remove it")

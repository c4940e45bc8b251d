"""A forecast with its budget and its doubts, and its columns in the CSV of `advise` and of `predict --at`."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from scalestudy.analysis.budget_sums import Bill, bill_for
from scalestudy.analysis.forecast.caveats import Caveats
from scalestudy.analysis.layout_evidence import KnownEvidence, gap_doubts
from scalestudy.core.full_run import FullRun
from scalestudy.layouts.model import Forecast
from scalestudy.layouts.ranking import layout_words
from scalestudy.results.speed import Speed, Unit
from scalestudy.stats.estimate import Estimate


class Answer(NamedTuple):
    forecast: Forecast
    caveats: Caveats
    bill: Bill | None  # None without a full run.


@dataclass(frozen=True)
class Answering:
    evidence: KnownEvidence
    full_run: FullRun | None
    price: float | None

    def answer(self, forecast: Forecast) -> Answer:
        run = forecast.run
        caveats = Caveats(own=gap_doubts(forecast), of_speeds=self.evidence.doubts)
        if forecast.fits is None:
            caveats = caveats._replace(assumptions=("the size of the device's memory is not known",))
        if self.full_run is None:
            return Answer(forecast, caveats, None)
        bill = bill_for(
            self.full_run,
            Speed(forecast.tokens_per_second, Unit("tokens", round(run.sequence_length))),
            run.layout.devices,
            run.devices_per_node,
            price=self.price,
            watts_per_device=self.evidence.watts_per_device(run.device),
        )
        return Answer(forecast, caveats, bill)

    def columns(self, answer: Answer) -> dict[str, Any]:
        forecast, speed, model = answer.forecast, answer.forecast.tokens_per_second, self.evidence.model
        columns = {
            **{"tokens_per_second": speed.value, "low": speed.low, "high": speed.high},
            **{"memory_gib": forecast.memory_gib.value, "fits": forecast.fits},
            **{"memory_gib_low": forecast.memory_gib.low, "memory_gib_high": forecast.memory_gib.high},
            "chance_to_fit": forecast.chance_to_fit,
            **_with_range("mfu", forecast.mfu),
            "naive_tokens_per_second": forecast.naive_tokens_per_second,
            "naive_memory_gib": forecast.naive_memory_gib,
        }
        for figure, held_out in (("held_out", model.held_out), ("held_out_memory", model.held_out_memory)):
            columns[f"{figure}_error"] = held_out.error
            columns[f"{figure}_naive_error"] = held_out.naive_error
            columns[f"{figure}_points"] = held_out.points
        if answer.bill and self.full_run:
            for name in ("days", "device_hours", "node_hours", "cost", "kwh"):
                columns |= _with_range(name, getattr(answer.bill, name))
            if self.full_run.runs > 1:
                columns |= _with_range("device_hours_of_all_runs", answer.bill.device_hours.times(self.full_run.runs))
        words = {"doubts": answer.caveats.doubt_kinds, "note": answer.caveats.note}
        return {name: _shortened(value) for name, value in columns.items()} | {
            "layout": layout_words(forecast.run.layout),
            **words,
        }


def _with_range(name: str, estimate: Estimate) -> dict[str, float]:
    return {name: estimate.value, f"{name}_low": estimate.low, f"{name}_high": estimate.high}


def _shortened(value: Any) -> Any:
    """With no more digits than could mean anything."""
    return float(f"{value:.6g}") if isinstance(value, float) and math.isfinite(value) else value


def print_csv(rows: Sequence[Mapping[str, Any]]) -> None:
    import pandas as pd  # The advice in words does without it, and is quicker so.

    from scalestudy.results.outputs import as_csv

    print(as_csv(pd.DataFrame(rows)), end="")

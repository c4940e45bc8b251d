"""Which of many forecasts to show, and a layout in words."""

from collections.abc import Iterable

from scalestudy.core.grouping import grouped
from scalestudy.layouts.model import Forecast
from scalestudy.layouts.records import Layout, Recompute

LIKELY_TO_FIT = 0.9  # A layout with less of a chance gets a warning.


def fastest_first(forecasts: Iterable[Forecast], with_twins: bool = False) -> list[Forecast]:
    """Those that may fit. Twins divide the model alike, and the one that is shown is both fast and likely to fit."""
    possible = [each for each in forecasts if each.fits is not False and each.tokens_per_second.is_known]
    # Where the memory's size is unknown, some are left open.
    fitting = [forecast for forecast in possible if forecast.fits] or possible
    if not with_twins:
        fitting = [max(twins, key=_expected_speed) for twins in grouped(fitting, _division)]
    return sorted(fitting, key=lambda forecast: -forecast.tokens_per_second.value)


def _division(forecast: Forecast) -> tuple[int, int, int, bool]:
    layout = forecast.run.layout
    return layout.tensor_parallel, layout.pipeline_parallel, layout.context_parallel, layout.zero_stage == 3


def _expected_speed(forecast: Forecast) -> float:
    return forecast.tokens_per_second.value * (forecast.chance_to_fit if forecast.fits else 1)


def layout_words(layout: Layout) -> str:
    """Such as `data 16 (FSDP) x tensor 2, micro-batch 1 x 32 passes, full recomputation`."""
    sharding = {0: "", 3: " (FSDP)"}.get(layout.zero_stage, f" (ZeRO-{layout.zero_stage})")
    if layout.zero_stage and layout.shards:
        sharding = f" ({'HSDP' if layout.zero_stage == 3 else f'ZeRO-{layout.zero_stage}'}, {layout.shards} shards)"
    mesh = [f"data {layout.data_parallel}{sharding}"]
    if layout.tensor_parallel > 1:
        mesh.append(f"tensor {layout.tensor_parallel}")
    if layout.context_parallel > 1:
        mesh.append(f"context {layout.context_parallel}")
    if layout.pipeline_parallel > 1:
        interleaving = f" ({layout.virtual_stages} virtual stages)" if layout.virtual_stages > 1 else ""
        mesh.append(f"pipeline {layout.pipeline_parallel}{interleaving}")
    passes = f" x {layout.accumulation} passes" if layout.accumulation > 1 else ""
    words = [" x ".join(mesh), f"micro-batch {layout.batch_per_device}{passes}"]
    if layout.recompute is not Recompute.NONE:
        words.append(f"{layout.recompute} recomputation")
    return ", ".join(words)

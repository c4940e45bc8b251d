"""Predictions, the recommendation and heavy models, on made-up machines whose true speeds are known."""

import math
from statistics import fmean, median

import numpy as np
from simulated.lab import Result, curve_of, findings_of
from simulated.verdict import Row

from scalestudy.report.headlines import headlines
from scalestudy.report.numbers import whole, with_range
from scalestudy.results.doubts import DoubtKind

NOISE = 0.03
SPEED = {"measure": "throughput", "model": "resnet50", "batch": 64, "steps": 200, "repeats": 3}
LEARN = {"measure": "convergence", "model": "resnet50", "dataset": "cifar10", "batch": 64, "epochs": 10, "repeats": 3}
LEARN |= {"schedule": "constant", "validations_per_epoch": 10, "target": {"val_accuracy": 0.9}}
TRAIN_SIZE = 50_000
OF_FORECASTS = {
    *(DoubtKind.UNKNOWN_COMMUNICATION, DoubtKind.FAR_BEYOND, DoubtKind.UNMEASURED_BATCH, DoubtKind.SYNTHETIC_SPEED),
    *(DoubtKind.NO_STEP_IN_SCALE, DoubtKind.SPEED_CEILING, DoubtKind.POOR_FIT, DoubtKind.UNTESTED_CHANGE),
    *(DoubtKind.UNKNOWN_DEVICE, DoubtKind.INDIVISIBLE_BATCH, DoubtKind.NO_BASELINE),
}


def study(what_if=None, node=8, **experiments):
    hardware = {"label": "made-up", "device": "gpu", "devices_per_node": node}
    return {"hardware": hardware, "experiments": experiments} | ({"what_if": what_if} if what_if else {})


def true_speed(devices, batch=64, network=0.02, node=8):
    """One device takes 0.25 s for a batch of 64. Then come a ring inside the node, and one between nodes."""
    nodes, inside = math.ceil(devices / node), min(devices, node)
    step = 0.025 + 0.225 * batch / 64 + 0.01 * (inside - 1) / inside + network * 2 * (nodes - 1) / nodes
    return devices * batch / step


def result_of(cell, speed, epochs=5.0, **more):
    """A convergence cell meets its target after so many epochs."""
    if not cell.measures_convergence:
        return Result(speed=speed, **more)
    curve = curve_of(cell, speed, lambda epoch: (0.95 if epoch >= epochs - 1e-9 else 0.5, 1.0), TRAIN_SIZE)
    return Result(speed=speed, curve=curve, **more)


def noisy(rng, value):
    return value * rng.lognormal(0, NOISE)


def kinds(carrier):
    return {doubt.kind for doubt in carrier.doubts}


def holds(estimate, truth):
    return estimate.low <= truth <= estimate.high


def width(estimate):
    return (estimate.high - estimate.low) / estimate.value


def named(findings, flag):
    return [option.devices for option in findings.recommendation if getattr(option, flag)]


def healthy_what_ifs(studies):
    """A third scale weakly, a third strongly, and a third train to a target and so have a recommendation."""
    doubted, inside, widths, count = 0, [], [], min(studies, 900)
    for seed in range(count):
        rng = np.random.default_rng(seed)
        most, network, node = int(rng.choice([16, 32])), rng.uniform(0.005, 0.04), int(rng.choice([4, 8]))
        counts = [2**power for power in range(most.bit_length())]
        experiment = (SPEED, SPEED | {"scaling": "strong", "batch": 1024}, LEARN | {"epochs": 6})[seed % 3]

        def machine(cell, _, rng=rng, network=network, node=node):
            speed = true_speed(cell.devices, cell.batch_per_device, network, node)
            return result_of(cell, noisy(rng, speed), noisy(rng, 5))

        findings = findings_of(
            study({"devices": [2 * most, 4 * most]}, node, one=experiment | {"devices": counts}), machine
        )
        carriers = [*findings.predictions, *findings.recommendation]
        doubted += any(kinds(carrier) & OF_FORECASTS for carrier in carriers) or bool(named(findings, "is_ruled_out"))
        for prediction in findings.predictions:
            inside.append(
                holds(
                    prediction.speed.per_second,
                    true_speed(prediction.devices, prediction.batch_per_device, network, node),
                )
            )
            widths.append(width(prediction.speed.per_second))
    said = f"{doubted} of {count} doubted or refused; {fmean(inside):.0%} in a range {median(widths):.0%} wide"
    return Row(
        "Healthy, to 16 or 32 GPUs; a what-if for 2 and 4 times that",
        "No doubt",
        said,
        doubted <= 0.01 * count and fmean(inside) >= 0.9,
    )


def capped_prediction(rng, ceiling, is_flagged):
    def machine(cell, _):
        free = true_speed(cell.devices)
        speed = noisy(rng, min(free, ceiling))
        waited = max(0, cell.global_batch / speed - cell.global_batch / free) if free > ceiling else 0
        return Result(speed=speed, outcome={"input_seconds": waited} if is_flagged else {})

    experiment = SPEED | {"devices": [1, 2, 4, 8, 16, 32], "dataset": "imagenet" if is_flagged else "synthetic"}
    findings = findings_of(study({"devices": 128}, speed=experiment), machine)
    return findings.predictions[0], headlines(findings)["what_if"]


def _ceiling_case(title, ceiling, is_flagged, studies):
    made = [capped_prediction(np.random.default_rng(seed), ceiling, is_flagged) for seed in range(min(studies, 100))]
    speeds = [prediction.speed.per_second for prediction, _ in made if prediction.speed.is_known]
    covered = fmean(holds(speed, ceiling) for speed in speeds)
    doubted = fmean(DoubtKind.SPEED_CEILING in kinds(headline) for _, headline in made)
    middle = median(speed.value for speed in speeds)
    said = f"~{middle:,.0f}; {covered:.0%} in a range {median(map(width, speeds)):.0%} wide; {doubted:.0%} doubted"
    return Row(title, f"{ceiling:,} on 128", said, covered >= 0.9 and doubted == 1)


def input_caps_the_job(studies):
    return _ceiling_case("16 and 32 GPUs both held to 3,000/s by their input", 3000, True, studies)


def input_caps_the_largest_count(studies):
    return _ceiling_case("Only 32 GPUs are held back by their input", 5500, True, studies)


def speed_stops_growing(studies):
    return _ceiling_case("16 and 32 GPUs both at 3,000/s, for no recorded cause", 3000, False, studies)


def no_step_in_scale(studies):
    def machine(cell, _):
        why = "it was suspended" if cell.devices > 1 else ""
        return Result(speed=true_speed(cell.devices), provenance={"unreliable": why})

    refused = []
    for devices in (1, [1, 2, 4]):
        findings = findings_of(study({"devices": 64}, speed=SPEED | {"devices": devices}), machine)
        has_figure = any(prediction.speed.is_known for prediction in findings.predictions)
        refused.append(not has_figure and DoubtKind.NO_STEP_IN_SCALE in kinds(headlines(findings)["what_if"]))
    said = f"{sum(refused)} of 2 refused, with a doubt"
    return Row("One device count; or all others unreliable", "Unknown", said, all(refused))


def two_devices_are_no_sooner(studies):
    chosen = []
    for seed in range(min(studies, 100)):
        rng = np.random.default_rng(seed)

        def machine(cell, _, rng=rng):
            return result_of(cell, noisy(rng, 250 if cell.devices == 1 else 240), noisy(rng, 5))

        findings = findings_of(study({"devices": [4, 8]}, learn=LEARN | {"devices": [1, 2]}), machine)
        chosen += named(findings, "is_fastest")
    said = f"One device in {chosen.count(1)} of {len(chosen)}"
    return Row("Two devices a little slower than one; a what-if for 8", "One device", said, set(chosen) == {1})


def baseline_misses(studies):
    """Eight devices are 7.5 times as fast, and need 3.33 times the samples."""

    def recommended(missing_seeds):
        def machine(cell, _):
            if cell.devices == 1:
                return result_of(cell, 256, 99 if cell.seed in missing_seeds else 2.7)
            return result_of(cell, 240 * cell.devices, {4: 6.3, 8: 9}[cell.devices])

        return findings_of(study(learn=LEARN | {"devices": [1, 4, 8]}), machine)

    one, most = recommended({0}), recommended({0, 1})
    payoff = one.recommendation[-1].efficiency
    is_withheld = not named(most, "is_cheapest") and all(math.isnan(row.efficiency) for row in most.recommendation)
    are_doubted = all(DoubtKind.MISSED_TARGET in kinds(headlines(each)["recommendation"]) for each in (one, most))
    said = f"{payoff:.0%} with one miss; {'none' if is_withheld else 'a figure'} with two"
    is_right = abs(payoff - 0.28) < 0.005 and named(one, "is_cheapest") == [1]
    return Row(
        "Repeats of the baseline miss the target",
        "A payoff of 28% on 8",
        said,
        is_right and is_withheld and are_doubted,
    )


def cost_as_billed(studies):
    def machine(cell, _):
        outcome = {"startup_seconds": 120, "validation_seconds": 600}
        return result_of(cell, 250 * cell.devices, outcome=outcome, provenance={"slurm": {"exclusive": True}})

    findings = findings_of(study(learn=LEARN | {"devices": [1, 12]}), machine)
    # Half of the validations come before the target.
    truth = 16 * (5 * TRAIN_SIZE / 3000 + 120 + 300) / 3600
    hours = findings.recommendation[-1].device_hours.value
    title = "12 GPUs on whole nodes of 8, with start-up and validation"
    return Row(title, f"{truth:.2f} device-hours", f"{hours:.2f}", math.isclose(hours, truth, rel_tol=1e-3))


def synthetic_speeds_flatter(studies):
    """Real data are loaded at 90 samples a second for each device."""

    def machine(cell, _):
        is_real = cell.measures_convergence
        return result_of(cell, 90 * cell.devices if is_real else true_speed(cell.devices, cell.batch_per_device))

    experiments = {"speed": SPEED | {"devices": [1, 2, 4]}, "learn": LEARN}
    findings = findings_of(study({"devices": 4}, **experiments), machine)
    seconds, truth = findings.recommendation[-1].seconds_to_target, 5 * TRAIN_SIZE / 360
    is_doubted = DoubtKind.SYNTHETIC_SPEED in kinds(findings.recommendation[-1])
    headline = headlines(findings)["recommendation"]
    is_shown = not headline.is_predicted or DoubtKind.SYNTHETIC_SPEED in kinds(headline)
    said = f"{with_range(seconds, whole)} s, {'with' if is_doubted else 'without'} a doubt"
    title = "Synthetic data on 4 GPUs; real data at 35% of that speed on one"
    return Row(title, f"{truth:,.0f} s", said, holds(seconds, truth) and is_doubted and is_shown)


def on_device(recorded, asked, speed, **settings):
    experiment = SPEED | {"engine": "torch", "devices": [1, 2, 4]} | settings
    config = study({"devices": 1, "device": asked}, speed=experiment)
    return findings_of(config, lambda cell, _: Result(speed=speed * cell.devices**0.98, device_model=recorded))


def error_of_another_device(studies):
    findings = on_device("Tesla V100-SXM2-16GB", "A100", 330)
    headline = headlines(findings)["what_if"]
    is_hidden = "off by" not in headline.text and findings.table("predictions")["held_out_error"].isna().all()
    is_right = is_hidden and DoubtKind.UNTESTED_CHANGE in kinds(headline)
    return Row(
        "A what-if on another GPU", "An unknown error", "Unknown, as a doubt" if is_right else headline.text, is_right
    )


def other_precision_or_size(studies):
    a100 = "NVIDIA A100-SXM4-40GB"
    in_bf16 = on_device(a100, "H200", 2600, precision="bf16").predictions[0].speed.per_second.value / 2600
    small = on_device(a100, "H200", 28_000, image_size=32).predictions[0].speed.per_second.value / 28_000
    title = "ResNet-50 from an A100 to an H200: in bf16; at 32 px"
    return Row(title, "Faster", f"~{in_bf16:.1f}x; ~{small:.1f}x", min(in_bf16, small) > 1)


def heavy_whatever_the_name(studies):
    def is_heavy(model, parameters, step_seconds):
        program = {"measure": "throughput", "engine": "command", "command": "true", "model": model, "batch": 8}
        program |= {"devices": 2, "metrics": r"speed (?P<samples_per_second>\d+)", "metrics_scope": "job"}
        findings = findings_of(
            study(speed=program), lambda cell, _: Result(speed=cell.global_batch / step_seconds, parameters=parameters)
        )
        return headlines(findings)["heavy"].is_measured

    verdicts = is_heavy("llama-70b", 70_000_000_000, 10), is_heavy("not-vgg", 1_000_000, 0.5)
    said = "; ".join("heavy" if verdict else "light" for verdict in verdicts)
    return Row(
        "`llama-70b` at 28 GB/s of gradients; `not-vgg` at 8 MB/s", "heavy; light", said, verdicts == (True, False)
    )


CASES = [
    input_caps_the_job,
    input_caps_the_largest_count,
    speed_stops_growing,
    no_step_in_scale,
    two_devices_are_no_sooner,
    baseline_misses,
    cost_as_billed,
    synthetic_speeds_flatter,
    error_of_another_device,
    other_precision_or_size,
    heavy_whatever_the_name,
    healthy_what_ifs,
]

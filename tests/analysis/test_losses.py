"""What holds for the shares of any study, however odd its checkups."""

import itertools
import math
from dataclasses import asdict, replace

import numpy as np
import pytest
from pages import Page
from simulated.cases_diagnosis import study_on
from simulated.faulty_cluster import Cluster
from simulated.lab import Result, findings_of

from scalestudy.core.checkup import PaceSource, RankCheckup
from scalestudy.report.loss_words import splits
from scalestudy.report.summary import terminal_summary
from scalestudy.results.causes import Cause
from scalestudy.training.checkup_summary import TimedSteps, summarise

FAULTS = {
    **dict.fromkeys(("device_slowness", "node_slowness", "slowness_at_times"), (0.5, 4)),
    **dict.fromkeys(("link_slowness", "job_slowness", "fabric_slowness"), (0.5, 30)),
    **dict.fromkeys(("loader_seconds_per_rank", "sick_loader_seconds", "pause_seconds", "fixed_seconds"), (0, 0.5)),
    "storage_samples_per_second": (100, 5000),
    "full_node_clock": (0.4, 1),
}


def assert_adds_up_and_reads_well(findings):
    of_points = splits(findings.diagnosis)
    assert [split.point for split in of_points] == findings.scaling
    for split in of_points:
        assert sum(loss.share for loss in split.losses) == pytest.approx(1 - split.point.efficiency.value, abs=1e-9)
        assert all(loss.share >= 0 for loss in split.losses if loss.cause is not Cause.UNEXPLAINED)
    texts = [f"{loss.where} {loss.evidence}" for loss in findings.diagnosis]
    texts += [terminal_summary(findings), Page.of(findings).text]
    assert not {"nan", "nan%", "inf", "None"} & set(" ".join(texts).split())
    assert not np.isinf(findings.table("cells").select_dtypes(float)).any(axis=None)


@pytest.mark.parametrize("seed", range(30))
def test_the_shares_add_up_under_any_mix_of_faults(seed):
    draw = np.random.default_rng(seed)
    faults = {name: draw.uniform(*ends) for name, ends in FAULTS.items() if draw.random() < 0.3}
    sick_at = tuple(count for count in (1, 2, 8, 16) if draw.random() < 0.5)
    cluster = Cluster(seed=seed, source=list(PaceSource)[seed % 3], sick_at=sick_at, is_on_tcp=seed % 7 == 0, **faults)
    keys = {"baseline_devices": 2} if seed % 2 else {}
    config = study_on([2, 8, 16], scaling=["weak", "strong"], repeats=2, **keys)
    assert_adds_up_and_reads_well(findings_of(config, cluster))


def odd_machine(draw):
    """Its checkups have one step, times of zero or beyond the step's, and parts that are missing."""

    def pick(*choices):
        return choices[draw.integers(len(choices))]

    def seconds(*shape):
        return pick(np.zeros(shape), np.full(shape, 0.1), draw.exponential(pick(1e-9, 0.1, 50), shape))

    def result(cell, _):
        shape = cell.devices, pick(1, 2, 5)
        nodes = [f"node{number}" for number, count in enumerate(cell.layout) for _ in range(count)]
        waits = pick(seconds(*shape), np.full(shape, math.nan))
        timed = TimedSteps(seconds(*shape), seconds(*shape), waits, np.full(shape, pick(0, 1e8, math.nan)))
        rates = {node: [pick(1.0, 1e6, 1e10)] * pick(1, 3) for node in nodes if pick(True, True, False)}
        parts = {
            "alone_seconds": seconds(cell.devices, pick(0, 1, 4)).tolist(),
            "loader": pick({"place": "/data"}, {"seconds": seconds(cell.devices).tolist(), "busy_share": pick(0, 1)}),
            "links": {"latency_seconds": 0.0, "bus_bytes_per_second": pick(None, 0.0, 1e9), "rates_by_node": rates},
        }
        ranks = [RankCheckup(node=node, devices=pick((), (0,))) for node in nodes]
        checkup = summarise(timed, ranks, {name: part for name, part in parts.items() if pick(True, False)})
        checkup = replace(checkup, adapter_gbits=pick(None, 0.0, 100.0), are_alike=pick(True, True, False))
        recorded = pick(*[asdict(checkup)] * 6, None, {"ranks": "damaged"})
        return Result(speed=100 * cell.devices * draw.uniform(0.1, 1.5), outcome={"checkup": recorded})

    return result


@pytest.mark.parametrize(("seed", "baseline_devices"), list(itertools.product(range(15), (1, 2))))
def test_no_degenerate_checkup_raises_or_spoils_the_sum(seed, baseline_devices):
    config = study_on([2, 4, 8], per_node=2, scaling=["weak", "strong"], repeats=2, baseline_devices=baseline_devices)
    assert_adds_up_and_reads_well(findings_of(config, odd_machine(np.random.default_rng(seed))))


@pytest.mark.parametrize(("noise", "slowness", "is_named"), [(0.005, 1.45, True), (0.1, 1.45, False), (0.1, 2, True)])
def test_a_core_among_unsteady_ones_must_be_much_slower_to_be_named(noise, slowness, is_named):
    def result(cell, _):
        work = np.random.default_rng(0).normal(0.1, 0.1 * noise, (2, 200)) * [[1], [slowness]]
        steps = np.broadcast_to(work.max(axis=0), work.shape)
        timed = TimedSteps(steps, 0 * work, steps - work, np.full(work.shape, 5e4))
        checkup = summarise(timed, [RankCheckup(node="a", devices=(rank,)) for rank in range(2)], {})
        return Result(speed=cell.global_batch / steps.mean(), outcome={"checkup": asdict(checkup)})

    (point,) = findings_of(study_on([2], baseline_devices=2) | {"hardware": {"devices_per_node": 2}}, result).scaling
    assert ("slow_device" in point.doubt_kinds) == is_named


@pytest.mark.parametrize(("step_seconds", "input_seconds"), [(0.5, 0.2), (0.3, 0)])
def test_a_slow_loader_beside_a_slow_rank_costs_time_only_if_a_sync_makes_all_wait_for_it(step_seconds, input_seconds):
    """Rank 0 waits 0.2 s for its data and computes for 0.1 s. Rank 1 computes for 0.3 s."""

    def result(cell, _):
        by_rank = [(step_seconds, 0.2, step_seconds - 0.3), (step_seconds, 0, step_seconds - 0.3)]
        figures = np.array(by_rank if cell.devices == 2 else [(0.1, 0, 0)], float).T[..., np.newaxis] * np.ones(30)
        timed = TimedSteps(*figures, np.full((cell.devices, 30), 5e4))
        checkup = summarise(timed, [RankCheckup(node="a", devices=(rank,)) for rank in range(cell.devices)], {})
        return Result(speed=cell.global_batch / figures[0, 0, 0], outcome={"checkup": asdict(checkup)})

    findings = findings_of(study_on([1, 2]), result)
    seconds = {loss.cause: loss.share * step_seconds for loss in findings.diagnosis if loss.setup.devices == 2}
    found = [seconds[cause] for cause in (Cause.SLOW_DEVICE, Cause.INPUT, Cause.COMMUNICATION)]
    assert found == pytest.approx([0.2, input_seconds, 0], abs=0.005)


@pytest.mark.parametrize(("baseline_wait", "where"), [(0.08, "the shared file system"), (0, "every rank's loader")])
def test_without_a_timed_loader_the_waits_tell_shared_storage(baseline_wait, where):
    def result(cell, _):
        waits = np.full((cell.devices, 30), 0.22 if cell.devices > 1 else baseline_wait)
        timed = TimedSteps(waits + 0.1, waits, 0 * waits, np.full(waits.shape, 5e4))
        checkup = summarise(timed, [RankCheckup(node=f"n{rank}", devices=(0,)) for rank in range(cell.devices)], {})
        outcome = {"checkup": asdict(checkup), "input_seconds": waits.mean()}
        return Result(speed=cell.global_batch / (waits.mean() + 0.1), outcome=outcome)

    losses = findings_of(study_on([1, 4], per_node=1), result).diagnosis
    assert [loss.where for loss in losses if loss.cause is Cause.INPUT and loss.share > 0.1] == [where]

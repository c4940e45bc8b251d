"""For each cause of a point's loss: where it is, the evidence for it, and what to try."""

from collections.abc import Callable, Sequence
from statistics import median_low
from typing import NamedTuple

from scalestudy.analysis.diagnosis import naming
from scalestudy.analysis.diagnosis.culprits import LinkFault, allowed_bytes_per_second
from scalestudy.analysis.diagnosis.facts import Examined, Facts, checkups_of, median_of_present
from scalestudy.analysis.diagnosis.naming import duration, listed, rate, size
from scalestudy.analysis.diagnosis.step_parts import StepParts, transfer_seconds
from scalestudy.analysis.scaling import INPUT_BOUND
from scalestudy.core.checkup import RankCheckup
from scalestudy.core.words import counted
from scalestudy.results.causes import Cause
from scalestudy.results.doubts import DoubtKind

_LOW_USE_OF_ADAPTER = 0.5
_LITTLE_TRANSFER = 0.1  # If the bytes need less of the sync's time than this, sending fewer will not help.
_ONE_SLOW_LOADER = 2.0  # Times as long as the others.
_CAPPED_LOADERS = 1.5  # Times as long as in the baseline, for each sample.
_HELD_UP = 0.5  # Under a cap, more ranks together still get this share of what the baseline's did.
_MOSTLY_WAITING = 0.5  # A loader that is on a core for less of its time than this waits for storage.
_NOTABLE_IN_BASELINE = 0.25  # Of what a cause takes of a point's step.


class Explanation(NamedTuple):
    where: str = ""
    evidence: str = ""
    what_to_try: str = ""


def explain(cause: Cause, facts: Facts) -> Explanation:
    return _EXPLAINERS[cause](facts)


def _beside_baseline(cause: Cause, facts: Facts) -> str:
    """A clause, where a share is much less than its evidence suggests, since only what grows counts."""
    of_baseline = StepParts.mean_of([cell.parts for cell in facts.baseline])
    own, baseline = (getattr(parts, cause) for parts in (facts.parts, of_baseline))
    if baseline <= _NOTABLE_IN_BASELINE * own:
        return ""
    return f"; the baseline already loses {duration(baseline)} of a step to that"


def _small_batch(facts: Facts) -> Explanation:
    samples, of_baseline = facts.run.setup.samples_per_device, facts.baseline[0].run.setup.samples_per_device
    taken = facts.one_device_seconds or facts.parts.computing
    return Explanation(
        "every device",
        f"a device has {samples:g} of a step's samples and takes {duration(taken)} for them; at the pace of the "
        f"baseline's {of_baseline:g} it would take {duration(facts.ideal_computing_seconds)}",
        "Use a larger global batch, or fewer devices.",
    )


def _communication(facts: Facts) -> Explanation:
    checkups, parts, nodes = checkups_of(facts.own), facts.parts, facts.run.setup.nodes or 1
    step = duration(facts.step_seconds)
    if facts.tells_work_from_waiting:
        evidence = [f"after the last rank's own work, the sync takes {duration(parts.communication)} of a {step} step"]
        evidence[0] += _beside_baseline(Cause.COMMUNICATION, facts)
    else:
        evidence = [f"its wait was not timed, but the links need {duration(parts.unseen_transfer)} of a {step} step"]
    if parts.contention > parts.communication / 4:
        evidence.append(f"computing takes {duration(parts.contention)} longer beside it")
    if sent_bytes := median_of_present([checkup.sent_bytes for checkup in checkups]):
        evidence.append(f"each rank sends {size(sent_bytes)}")
    advice = "Give each device more work for each sync, by a larger batch or by accumulation; or send less, in 16 bits."
    transfer = median_of_present([transfer_seconds(checkup) or None for checkup in checkups])
    if transfer and transfer < _LITTLE_TRANSFER * parts.communication:
        advice = (
            f"Those bytes need only {duration(transfer)}. The rest is latency, or ranks that take turns to wait for "
            "each other within a step. Settle the other causes first; then sync less often, or set `profile: true`."
        )
    if bus := median_of_present([checkup.links.bus_bytes_per_second for checkup in checkups if checkup.links]):
        evidence.append(f"an all-reduce has a bus bandwidth of {rate(bus)}")
        if gbits := median_of_present([checkup.adapter_gbits for checkup in checkups]):
            allowed = allowed_bytes_per_second(gbits)
            evidence[-1] += f", where a node's {gbits:g} Gbit/s allow {rate(allowed)}"
            if bus < _LOW_USE_OF_ADAPTER * allowed:
                advice = f"Have the network checked: it gives {bus / allowed:.1%} of its adapters' rate. {advice}"
    where = f"all links among its {nodes:,} nodes" if nodes > 1 else "inside the node"
    return Explanation(where, "; ".join(evidence), advice)


def _in_some_runs(blamed: Sequence[Examined], facts: Facts) -> str:
    return "" if len(blamed) == len(facts.own) else f"in {len(blamed)} of {len(facts.own)} runs, "


def _excluding(blamed: Sequence[Examined], kind: DoubtKind) -> str:
    nodes = dict.fromkeys(node for cell in blamed for node in naming.nodes_to_exclude(cell.run, cell.culprits, kind))
    return f"Run it again with --exclude={','.join(nodes)}, and tell the site." if nodes else ""


def _slow_device(facts: Facts) -> Explanation:
    blamed = sorted((cell for cell in facts.own if cell.culprits.devices), key=lambda cell: -cell.parts.slow_device)
    if not blamed:
        return Explanation(
            "every GPU",
            f"the GPUs ran at {facts.clock_ratio:.0%} of the baseline's clock, held by {listed(facts.throttled_by)}",
            "Ask the site about the nodes' cooling and power limits.",
        )
    worst = blamed[0]
    return Explanation(
        listed((naming.place_of_rank(cell.run, slow.rank) for cell in blamed for slow in cell.culprits.devices), "; "),
        _in_some_runs(blamed, facts) + naming.slow_device_evidence(worst.run, worst.culprits.devices[0]),
        _excluding(blamed, DoubtKind.SLOW_DEVICE)
        or "Look for other work on that device, and for work that only this rank does.",
    )


def _slow_link(facts: Facts) -> Explanation:
    blamed = sorted((cell for cell in facts.own if cell.culprits.link), key=lambda cell: -cell.parts.slow_link)
    run, link = blamed[0].run, blamed[0].culprits.link
    assert link is not None
    advice = "Run it again, and tell the site if those nodes' network stays slow."
    if link.fault is LinkFault.TCP and run.place.fabric_fault:
        fix = run.place.fabric_fault.fix
        advice = f"{fix[0].upper()}{fix[1:]}."
    return Explanation(
        listed((naming.place_of_link(cell.run, cell.culprits.link) for cell in blamed if cell.culprits.link), "; "),
        _in_some_runs(blamed, facts) + naming.slow_link_evidence(run, link),
        _excluding(blamed, DoubtKind.SLOW_LINK) or advice,
    )


def _loader_rate(cells: Sequence[Examined]) -> float | None:
    """The samples a second that each device's loader gave alone, until the last had its samples."""
    seconds = median_of_present(
        [max(rank.loader_seconds or 0 for rank in checkup.ranks) or None for checkup in checkups_of(cells)]
    )
    samples = cells[0].run.setup.samples_per_device
    return samples / seconds if samples and seconds else None


def _rate_by_waits(cells: Sequence[Examined]) -> float | None:
    """Where no loader was timed alone, a device's samples over its wait for them. One that loads ahead gives fewer."""
    waits = [(cell.run.setup.samples_per_device, cell.run.timings) for cell in cells]
    return median_of_present(
        [
            samples / timings.input_seconds
            for samples, timings in waits
            if samples and timings.input_seconds > INPUT_BOUND * timings.step_seconds
        ]
    )


def _input(facts: Facts) -> Explanation:
    waiting = f"waiting for data adds {duration(facts.parts.input)} to a {duration(facts.step_seconds)} step"
    waiting += _beside_baseline(Cause.INPUT, facts)
    worst = max(facts.own, key=lambda cell: cell.parts.input).run
    ranks = worst.checkup.ranks if worst.checkup else ()
    if few := _few_that_wait(ranks):
        waits = [rank.input_seconds for rank in ranks]
        where = naming.place_of_rank(worst, waits.index(max(waits)))
        nodes = listed(rank.node for rank in few)
        return Explanation(
            f"the loader of {where}" if len(few) == 1 else f"the loaders of {len(few):,} ranks on {nodes}",
            f"{waiting}; {where} waits {duration(max(waits))}, and a typical rank {duration(median_low(waits))}",
            "Look at that node's storage and free cores, and at that rank's share of the data.",
        )
    own, baseline = _loader_rate(facts.own), _loader_rate(facts.baseline)
    advice = "Give each device more cores or loader workers, or prepare the samples beforehand."
    when = "alone"
    if own is None:
        own, baseline, when = _rate_by_waits(facts.own), _rate_by_waits(facts.baseline), "at most"
    if own is None:
        return Explanation("every rank's loader", waiting, advice)
    evidence = f"{waiting}; {when}, a device's loader gives {own:,.0f} samples/s"
    loadings = [checkup.loading for checkup in checkups_of(facts.own) if checkup.loading]
    busy_share = median_of_present([loading.busy_share for loading in loadings])
    if baseline and baseline > _CAPPED_LOADERS * own:
        evidence += f", against {baseline:,.0f} in the baseline"
        has_more_nodes = (facts.run.setup.nodes or 1) > (facts.baseline[0].run.setup.nodes or 1)
        waits_for_storage = has_more_nodes if busy_share is None else busy_share < _MOSTLY_WAITING
        whole = own * facts.run.setup.devices
        if waits_for_storage and whole > _HELD_UP * baseline * facts.baseline[0].run.setup.devices:
            place = next((f" ({loading.place})" for loading in loadings if loading.place), "")
            return Explanation(
                f"the shared file system{place}" if has_more_nodes else f"the storage that its ranks share{place}",
                f"{evidence}; together its {counted(facts.run.setup.devices, 'device')} get only {whole:,.0f}",
                "Copy the data to each node's own disk first, as a dataset's `stage` does, or use faster storage.",
            )
    return Explanation("every rank's loader", evidence, advice)


def _few_that_wait(ranks: Sequence[RankCheckup]) -> list[RankCheckup]:
    """Those that wait for data far longer than the others, unless they are more than half."""
    longest = max((rank.input_seconds for rank in ranks), default=0.0)
    waiting = [rank for rank in ranks if _ONE_SLOW_LOADER * rank.input_seconds > longest]
    return waiting if 2 * len(waiting) <= len(ranks) else []


def _jitter(facts: Facts) -> Explanation:
    parts = facts.parts
    usual = parts.computing + parts.slow_device
    return Explanation(
        "all ranks",
        f"without pauses a step's work takes {duration(usual)}, but each step waits for whichever rank is last, and "
        f"that one takes {duration(usual + parts.jitter)} on average{_beside_baseline(Cause.JITTER, facts)}",
        "Look for what interrupts the ranks: garbage collection, logging, batches of uneven size, or other processes "
        "on their cores.",
    )


def _unexplained(facts: Facts) -> Explanation:
    if not facts.tells_work_from_waiting:
        return Explanation(
            evidence="a rank's own work could not be told from its wait for the others",
            what_to_try="Time it for longer, so that its checkup has room for a step; or set `profile: true`.",
        )
    computing, ideal = facts.parts.computing, facts.ideal_computing_seconds
    evidence = f"a healthy rank's own work takes {duration(computing)}, and at the baseline's pace {duration(ideal)}"
    if computing <= ideal:
        return Explanation(evidence=evidence)
    return Explanation(
        "every device",
        evidence + naming.untimed_input(facts.run),
        "Devices of one node may slow each other through its memory, caches or power. `profile: true` shows more.",
    )


_EXPLAINERS: dict[Cause, Callable[[Facts], Explanation]] = {
    Cause.SMALL_BATCH: _small_batch,
    Cause.COMMUNICATION: _communication,
    Cause.SLOW_DEVICE: _slow_device,
    Cause.SLOW_LINK: _slow_link,
    Cause.INPUT: _input,
    Cause.JITTER: _jitter,
    Cause.UNEXPLAINED: _unexplained,
}

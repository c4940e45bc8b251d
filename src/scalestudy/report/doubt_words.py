"""Each kind of doubt in one short sentence, for a reader who has not seen the docs."""

from dataclasses import replace

from scalestudy.analysis.advice.changes import Advice
from scalestudy.analysis.open_doubts import OpenDoubt
from scalestudy.report.findings import Findings
from scalestudy.results.doubts import DoubtKind

_PLAINLY = {
    DoubtKind.UNRELIABLE: "A run was disturbed, or too short to time.",
    DoubtKind.OUT_OF_MEMORY: "A run ran out of memory, or may do so.",
    DoubtKind.DIVERGED: "Training diverged in some runs.",
    DoubtKind.FAILED: "Some runs failed.",
    DoubtKind.UNFINISHED: "Some runs have not finished.",
    DoubtKind.NO_TEST_SCORE: "Some runs have no test score.",
    DoubtKind.ONE_REPEAT: "Some set-ups ran only once.",
    DoubtKind.EQUAL_REPEATS: "The repeats are identical, so they hide the noise.",
    DoubtKind.UNEQUAL_EPOCHS: "The runs saw different amounts of data.",
    DoubtKind.OTHER_DEVICE_MODELS: "Repeats ran on different device models.",
    DoubtKind.MIXED_SCHEDULERS: "Some runs were on SLURM, and some were not.",
    DoubtKind.MIXED_TRANSPORTS: "Repeats used different networks.",
    DoubtKind.MIXED_REVISIONS: "Some runs used an older, slower scalestudy.",
    DoubtKind.BATCH_CONFLICT: "The program did not use the batch that was declared.",
    DoubtKind.UNKNOWN_WORK: "It is unclear how many samples a step has.",
    DoubtKind.NOT_ONE_JOB: "The processes may not have trained together.",
    DoubtKind.PAUSES: "The program paused between timed steps.",
    DoubtKind.UNCLEAR_OUTPUT: "The program's output can be read in several ways.",
    DoubtKind.PARTIAL_SCORES: "A score may cover only part of the validation data.",
    DoubtKind.WIDE_SPREAD: "Repeats of one set-up differ widely in speed.",
    DoubtKind.SHORT_WINDOW: "Some runs were timed too briefly.",
    DoubtKind.BUFFERED_OUTPUT: "The program's output came late, which blurs its timing.",
    DoubtKind.BUSY_MACHINE: "Other work ran on the machine.",
    DoubtKind.THROTTLED: "The processor was held back by heat or a quota.",
    DoubtKind.SHARED_NODE: "Other jobs shared the nodes.",
    DoubtKind.SHARED_FABRIC: "Several runs used the network at once.",
    DoubtKind.ONE_PLACEMENT: "All repeats ran on the same nodes.",
    DoubtKind.SLOW_DEVICE: "A device was slower than the others.",
    DoubtKind.SLOW_LINK: "A network link was slower than the others.",
    DoubtKind.IMPRECISE: "A speedup is less precise than was asked for.",
    DoubtKind.ABOVE_IDEAL: "A speedup is above the ideal, so the baseline was probably slowed.",
    DoubtKind.ABOVE_PEAK: "A speed is above what the device can do.",
    DoubtKind.INPUT_BOUND: "Loading the data may set the pace.",
    DoubtKind.NO_BASELINE: "The baseline has no result to compare with.",
    DoubtKind.MET_AT_ONCE: "The target was met at the first validation.",
    DoubtKind.COARSE_GRID: "Validations are too far apart to time the target.",
    DoubtKind.START_UP: "The time to target includes the program's start.",
    DoubtKind.MISSED_TARGET: "Some runs missed the target.",
    DoubtKind.UNTUNED: "The baseline is not tuned, which flatters a speedup.",
    DoubtKind.UNTUNED_LENGTH: "A shorter schedule may reach the target sooner.",
    DoubtKind.OPEN_SEARCH: "A better setting may lie beyond those that were tried.",
    DoubtKind.TUNING: "Tuning did not find a sound setting.",
    DoubtKind.CONFIGURED_WAS_SOONER: "Tuning picked a worse baseline than the configured one.",
    DoubtKind.BEYOND_CRITICAL_BATCH: "The largest batches learn less from the same data.",
    DoubtKind.UNEXPLAINED_MFU: "A stated MFU does not follow from its speed.",
    DoubtKind.UNKNOWN_COMMUNICATION: "The prediction has to guess the network's speed.",
    DoubtKind.FAR_BEYOND: "The prediction goes far beyond what was measured.",
    DoubtKind.UNMEASURED_BATCH: "The prediction is for a batch that was not timed.",
    DoubtKind.SYNTHETIC_SPEED: "The prediction leaves out the loading of real data.",
    DoubtKind.NO_STEP_IN_SCALE: "One device count is too few to predict from.",
    DoubtKind.SPEED_CEILING: "More devices may be no faster at all.",
    DoubtKind.POOR_FIT: "The prediction was far off where it could be tested.",
    DoubtKind.UNTESTED_CHANGE: "Nothing tests the prediction for other hardware or batches.",
    DoubtKind.UNKNOWN_DEVICE: "The two devices have no speeds to compare.",
    DoubtKind.INDIVISIBLE_BATCH: "The batch does not divide among some device counts.",
    DoubtKind.IMPOSSIBLE_LAYOUT: "The model cannot be divided in that way.",
    DoubtKind.NOT_MEASURED: "The prediction rests on other people's runs alone.",
    DoubtKind.DIVIDED_MODEL: "A model of unknown shape cannot be predicted once it is divided.",
}
# Someone else's figures come with no config to change.
_FOR_A_CLAIM = {
    DoubtKind.ONE_REPEAT: "Ask for repeats.",
    DoubtKind.UNTESTED_CHANGE: "Time one run there.",
    DoubtKind.UNTUNED: "Ask how the baseline was tuned.",
    DoubtKind.ABOVE_IDEAL: "Ask how the baseline was run.",
    DoubtKind.ABOVE_PEAK: "Check what the speed counts, and which device it was.",
    DoubtKind.UNEXPLAINED_MFU: "Ask which FLOPs and which peak were counted.",
    DoubtKind.UNKNOWN_DEVICE: "Give `--compute-speedup`, or the devices' speeds in `--devices-file`.",
}


def plainly(kind: DoubtKind) -> str:
    return _PLAINLY[kind]


def fix_for(doubt: OpenDoubt, findings: Findings) -> Advice:
    if doubt.advice.words or findings.study:
        return doubt.advice
    return replace(doubt.advice, words=_FOR_A_CLAIM.get(doubt.kind, "Check it with a run of your own."))

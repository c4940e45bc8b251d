"""What a column's header means."""

import re

DEVICES, SPEED, SPEED_EACH = "devices", "samples_per_second", "samples_per_second_per_device"
BATCH, BATCH_EACH, BATCH_TOTAL = "batch", "batch_per_device", "global_batch"
ACCURACY, ERROR, DEVIATION, RUNS = "accuracy", "error", "deviation", "repeats"
STANDARD_ERROR, REMARK, IGNORED, OTHER = "standard error", "remark", "ignored", "other"

_UNIT = "(?:gpu|device|worker|accelerator|chip|card|tpu|rank|replica|processe?|processor)"
_EACH = rf"(?:per {_UNIT}|{_UNIT} each)"
_RATE = (
    r"(?:(?:image|img|im|sample|example|ex|frame|sequence|seq|sentence|token|word|item|picture)s? (?:per |"
    r"a )?(?:second|sec|s)"
    r"|throughput|speed(?! up)|ips|fps)"
)
_COUNT = "(?:(?:total|number|num|no|nr|n) ?(?:of )?)*"
# The first that matches the whole header counts.
_MEANINGS = (
    (rf"{_COUNT}{_UNIT}s? per (?:node|machine|host|server)", "devices_per_node"),
    (
        rf"{_COUNT}{_UNIT}s(?: (?:total|used|in total))?|(?:number|num|no|nr|n) ?(?:of )?{_UNIT}|"
        rf"{_UNIT} (?:count|number|num)|world size|np",
        DEVICES,
    ),
    (rf"{_COUNT}(?:node|machine|host|instance)s?(?: count)?", "nodes"),
    (rf"{_UNIT}(?: (?:type|model|name))?|hardware", "device"),
    (r"(?:model|network|net|architecture|arch|workload|benchmark)s?(?: name)?", "model"),
    (r"engine|framework", "engine"),
    (r"series|interconnect|dataset|sync|scaling|basis|experiment|lr|epochs", r"\g<0>"),
    (r"learning rate", "lr"),
    (r"data", "dataset"),
    (r"runs|repeats|n|trials|seeds|(?:num|number of|n) runs", RUNS),
    (r"(?:.* )?(?:(?:std|standard) err(?:or)?|stderr|sem|se)(?: .*)?", STANDARD_ERROR),
    (r"(?:.* )?(?:std|stdev|stddev|sd|deviation|sigma)(?: .*)?", DEVIATION),
    (r".*(?:speed ?up|efficiency|ideal|linear scal|scaling factor|top ?5).*|.+ scal(?:e|ing)", IGNORED),
    # They look like speeds or accuracies, and are not in samples a second or on held-out data.
    (r".*\b(?:ms|s|secs?|seconds|steps?|its?|iters?) per (?:step|it|iter\w*|batch|epoch|image|sample)\b.*", IGNORED),
    (r".*\b(?:steps?|its?|iter\w*|batches) per s.*|.*\b(?:k|x? ?1000|thousands?|millions?) (?:.* )?per s.*", IGNORED),
    (r".*per s.* (?:x? ?1000|k|thousands?|millions?|per (?:node|machine|host|server))", IGNORED),
    (r".*(?:acc|accuracy|top ?1) (?:loss|drop|gap|diff\w*|change|delta).*|train(?:ing)? (?:acc|err|top).*", IGNORED),
    (
        rf".*{_EACH}.* (?:mini ?)?batch.*|(?:.* )?(?:mini ?)?(?:batch(?:size)?|bs) .*{_EACH}.*|(?:local|"
        rf"micro) ?batch.*",
        BATCH_EACH,
    ),
    (r"(?:global|total|effective) (?:mini ?)?batch.*|(?:mini ?)?batch.* (?:total|global)", BATCH_TOTAL),
    (r"(?:mini ?)?batch(?: ?size)?(?: kn)?|bs", BATCH),
    (rf"(?:.* )?{_RATE} (?:.* )?{_EACH}.*|.*{_EACH} (?:.* )?{_RATE}.*|.*{_RATE} {_UNIT}", SPEED_EACH),
    (rf"(?:.* )?{_RATE}(?: .*)?", SPEED),
    (r"(?:.* )?(?:error|err)(?: .*)?", ERROR),
    (r"(?:.* )?(?:accuracy|acc|top ?1)(?: .*)?", ACCURACY),
    (r"(?:note|comment|remark|source|reference|link|url)s?", REMARK),
    (r"(?:date|run|repeat|seed|trial|id|index|row|unnamed)s?(?: (?:id|\d+))?|", IGNORED),
    (r"(?:.* )?(?:time|seconds|sec|ms|minutes|min|hours|latency|cost|loss|memory)(?: .*)?", IGNORED),
)


def _words(header: str) -> str:
    text = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", header).lower()
    return " ".join(
        re.findall(
            r"[^\W_]+", text.replace("/", " per ").replace("#", " number ").replace("\N{PLUS-MINUS SIGN}", " sd ")
        )
    )


def meanings_of(header: list[str]) -> list[str]:
    if {"is_baseline", "workload", "device_model"} <= set(header):  # A study's own table, whose series say the rest.
        own = ("series", "model", "engine", "sync", "dataset", "scaling", "basis", "nodes", DEVICES, BATCH_EACH, SPEED)
        return ["device" if name == "device_model" else name if name in own else IGNORED for name in header]
    return list(map(meaning_of, header))


def meaning_of(header: str) -> str:
    if header.strip() == "#":
        return IGNORED
    found = (
        match.expand(meaning) for pattern, meaning in _MEANINGS if (match := re.fullmatch(pattern, _words(header)))
    )
    return next(found, OTHER)


def count_in(header: str) -> int | None:
    """That of a header such as `8 GPUs`, in a table with a column for each."""
    words = _words(re.sub(r"(?<=\d)[,.'](?=\d{3})", "", header))
    match = re.match(rf"(\d+) ?(?:x )?(?:[a-z]\d+ )?{_UNIT}s?\b|{_UNIT}s? (\d+)$", words)
    is_other = re.search(r"speed ?up|efficiency|std|time|hours|ms\b", words)
    return int(match[1] or match[2]) if match and not is_other else None


def unit_in(text: str) -> str:
    """SPEED or SPEED_EACH for a title or header that says so, IGNORED for one that names another figure, else OTHER."""
    words = _words(text)
    if re.search(rf"\b{_RATE}\b", words) and meaning_of(text) != IGNORED:
        return SPEED_EACH if re.search(_EACH, words) else SPEED
    return (
        IGNORED if re.search(r"\b(?:time|hours|minutes|ms|latency|efficiency|accuracy|speed ?up)\b", words) else OTHER
    )


def model_in(header: str) -> str:
    """Without the unit, as in `AlexNet (images/sec)`."""
    unit = _RATE.replace("s? (?:per |a )?", r"s?[ _/]*(?:per[ _]|a )?")
    plain = re.sub(
        rf"\([^)]*{unit}[^)]*\)|\[[^]]*{unit}[^]]*\]|(?<![a-z]){unit}(?![a-z])(?:[ _/]*(?:per[ _])?{_UNIT})?",
        "",
        header,
        flags=re.IGNORECASE,
    )
    return " ".join(plain.strip(" _,:-").split())


def runs_in(header: str) -> int | None:
    match = re.search(r"(\d+) ?(?:runs|seeds|repeats)|\bn (\d+)", _words(header))
    return int(match[1] or match[2]) if match else None

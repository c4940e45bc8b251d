"""How fast is the sync's path?"""

from scalestudy.analysis.network import NetworkPath
from scalestudy.report.findings import Findings
from scalestudy.report.numbers import megabytes, milliseconds, number, with_interval
from scalestudy.report.section import Section
from scalestudy.report.sentences import Answer


def answers(findings: Findings) -> list[Answer]:
    return [_answer(path) for path in findings.network]


def _answer(path: NetworkPath) -> Answer:
    place, on_link = "inside a node", ""
    if path.nodes > 1:
        place = f"on {path.nodes} nodes, over {path.transport}"
        on_link = f", which is {number(path.link_gbits.value)} Gbit/s on a node's link"
    text = (
        f"a latency of {with_interval(path.latency_seconds, milliseconds)} ms, and "
        f"{with_interval(path.bytes_per_second, megabytes)} MB of gradients a second{on_link}."
    )
    if path.unreliable:
        text += " These timings are unreliable."
    return Answer(f"{path.engine}, {path.sync}, {path.devices} devices {place}", text)


SECTION = Section("How fast is the sync's path?", answers)

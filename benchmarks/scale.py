"""Times the commands on 1,000 and on 10,000 cells, and a dry run beside that of a bare Snakefile."""

import contextlib
import statistics
import sys
import time
from pathlib import Path

from rounds import interleaved, main

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))

from support import BIN, LEARN, SPEED, StudyFolder, run, store_result, succeeded

SIZES = (1000, 10_000)
BARE = """
rule all:
    input: [f"out/{number}" for number in range(%d)]

rule job:
    output: "out/{number}"
    shell: "touch {output}"
"""
FRAMEWORKS = {"mxnet", "torch", "snakemake", "pandas", "matplotlib"}


def study(cells, finished):
    """Series of two device counts and five repeats. A fifth of the cells learn, and so have a job to score them."""
    common = {"devices": 2, "repeats": 5}
    speed = SPEED | common | {"batch": list(range(1, 1 + cells * 8 // 100))}
    learn = LEARN | common | {"batch": list(range(1, 1 + cells * 2 // 100)), "target": {"val_accuracy": 0.8}}
    path = Path(f"{cells}-{finished}").absolute()
    if path.exists():
        return StudyFolder(path)
    folder = StudyFolder.create(path, {"name": "trial", "experiments": {"speed": speed, "learn": learn}})
    if finished:
        with contextlib.chdir(path):
            for cell in folder.cells().values():
                store_result(cell, speed=100 * cell.devices + cell.seed)
    return folder


def seconds(command, folder):
    start = time.perf_counter()
    succeeded(run(command, cwd=folder))
    return time.perf_counter() - start


def judged_at_most(title, tops, bottoms, most):
    ratio = statistics.median(top / bottom for top, bottom in zip(tops, bottoms, strict=True))
    times = " against ".join(f"{statistics.median(side):.1f} s" for side in (tops, bottoms))
    print(
        f"{title}: {ratio:.2f}x, {times}; the target of at most {most}x is {'met' if ratio <= most else 'MISSED'}",
        flush=True,
    )
    return ratio <= most


def imports():
    imported = set()
    for words in (["--help"], ["status"]):
        printed = succeeded(
            run([sys.executable, "-X", "importtime", BIN / "scalestudy", *words], cwd=study(SIZES[0], False).path)
        )
        imported |= FRAMEWORKS & {line.rpartition("|")[2].strip() for line in printed.splitlines()}
    print(f"`--help` and `status` import {', '.join(imported) or 'none'} of {', '.join(sorted(FRAMEWORKS))}")
    return not imported


def compare(case, rounds):
    if case == "imports":
        return imports()
    command = [BIN / "snakemake", "--cores", "2", "--dry-run"] if case == "dry-run" else [BIN / "scalestudy", case]
    folders = {cells: study(cells, finished=case == "report").path for cells in SIZES}
    bare_sizes = SIZES if case == "dry-run" else ()
    for cells in bare_sizes:
        bare = folders[f"bare {cells}"] = Path(f"bare-{cells}")
        bare.mkdir()
        (bare / "Snakefile").write_text(BARE % (cells * 6 // 5))
    times = interleaved(list(folders), lambda name: seconds(command, folders[name]), rounds)
    met = [judged_at_most(f"{case}, {SIZES[1]:,} cells over {SIZES[0]:,}", times[SIZES[1]], times[SIZES[0]], 12)]
    for cells in bare_sizes:
        met.append(
            judged_at_most(f"  {cells:,} cells over a bare Snakefile", times[cells], times[f"bare {cells}"], 1.5)
        )
    return all(met)


if __name__ == "__main__":
    sys.exit(main(__doc__, ["plan", "dry-run", "report", "imports"], compare))

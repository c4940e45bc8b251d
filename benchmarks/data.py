"""Times packing beside MXNet's im2rec.py, and loading beside its ImageRecordIter."""

import importlib.metadata
import io
import json
import os
import subprocess
import sys
import time
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image
from rounds import interleaved, judged, main

from scalestudy.config.load import validate
from scalestudy.installation import PACKAGE
from scalestudy.launch import job
from scalestudy.launch.environments import Environment
from scalestudy.plan.state import Plan
from scalestudy.store.root import STORE_HERE
from scalestudy.tasks.images.recordio import scan, unpack_image

LOADERS = Path(__file__).resolve().with_name("loaders.py")
SMALL, LARGE, TINY = (500, 375), (4000, 3000), (32, 32)
# The photos' size and number, the side that they are packed at, and the least ratio that is wanted.
PACKING = {
    "resize": (SMALL, 2000, 256, 1.5),
    "resize-many": (SMALL, 20_000, 256, 1.0),
    "resize-large": (LARGE, 100, 256, 2.5),
    "pass-through": (SMALL, 2000, None, 1.4),
}
# The same, with the side of a crop, the batch and the augmentation.
LOADING = {
    "load-224": (SMALL, 2000, 256, 1.0, 224, 32, "medium"),
    "load-32": (TINY, 20_000, None, 4.0, 32, 256, "none"),
    "load-32-augmented": (TINY, 20_000, None, 4.0, 32, 256, "medium"),
}
DISTINCT = {SMALL: 500, LARGE: 4, TINY: 2000}  # This many photos differ; the others are hard links to them.
COMPARED = 4  # The number of images whose quality is measured.


@cache
def originals():
    """The two photographs that come with scikit-learn."""
    folder = importlib.metadata.distribution("scikit-learn").locate_file("sklearn/datasets/images")
    return [Image.open(folder / name).convert("RGB") for name in ("china.jpg", "flower.jpg")]


def photo(size, draw):
    """Random crops at their own resolution, side by side if one is too small, so that it has a photo's detail."""
    image, (width, height) = Image.new("RGB", size), min(size, SMALL)
    for left in range(0, size[0], width):
        for top in range(0, size[1], height):
            original = originals()[draw.randint(2)]
            x, y = draw.randint(original.width - width), draw.randint(original.height - height)
            image.paste(original.crop((x, y, x + width, y + height)), (left, top))
    return image


@cache
def listed(size, count):
    """A .lst of JPEGs. A label says which of the first few distinct photos it is."""
    (folder := Path(f"{size[0]}-{count}")).mkdir()
    draw = np.random.RandomState(0)
    for number in range(count):
        if number < DISTINCT[size]:
            photo(size, draw).save(folder / f"{number}.jpg", quality=90)
        else:
            (folder / f"{number}.jpg").hardlink_to(folder / f"{number % DISTINCT[size]}.jpg")
    (folder / "all.lst").write_text("".join(f"{n}\t{min(n, COMPARED)}\t{n}.jpg\n" for n in range(count)))
    return folder / "all.lst"


def in_mxnet(*arguments):
    interpreter = Environment("mxnet-cpu").ensure()
    variables = os.environ | interpreter.variables() | {"PYTHONPATH": str(PACKAGE.parent)}
    if arguments[0] == LOADERS:  # On a CPU, ImageRecordIter takes its threads from OpenMP.
        variables["OMP_NUM_THREADS"] = "2"
    return subprocess.run(
        [interpreter.python, *map(str, arguments)], env=variables, check=True, capture_output=True
    ).stdout


def psnr(packed, photos):
    """In dB, against Pillow's Lanczos filter on the original."""
    errors = []
    for label, content in (unpack_image(payload) for *_, payload in scan(packed)):
        if label < COMPARED:
            image = Image.open(io.BytesIO(content))
            ideal = Image.open(photos / f"{label}.jpg").resize(image.size, Image.LANCZOS)
            errors.append(np.mean((np.asarray(image, float) - np.asarray(ideal)) ** 2))
    return 10 * np.log10(255**2 / np.mean(errors))


def packing(case, rounds):
    size, count, side, target = PACKING[case]
    manifest = listed(size, count)
    (im2rec,) = Environment("mxnet-cpu").ensure().python.parents[1].glob("lib/*/site-packages/mxnet/tools/im2rec.py")
    resize = ["--resize", str(side)] if side else []

    def measure(name):
        Path("out/train.rec" if name == "ours" else manifest.with_suffix(".rec")).unlink(missing_ok=True)
        os.sync()  # Neither is to wait for the other's writes.
        start = time.perf_counter()
        if name == "ours":
            command = [Path(sys.executable).with_name("scalestudy"), "pack", manifest, "out", "--threads", "2", *resize]
            subprocess.run(command, check=True, capture_output=True)
        else:
            in_mxnet(im2rec, manifest.absolute(), manifest.parent, "--num-thread", 2, *(resize or ["--pass-through"]))
        return count / (time.perf_counter() - start)

    speeds = interleaved(["ours", "theirs"], measure, rounds)
    title = f"{count:,} photos of {size[0]} x {size[1]}, {f'resized to {side}' if side else 'passed through'}"
    met = judged(f"{title}, against im2rec.py", *speeds.values(), target)
    if side:
        ours, theirs = (psnr(path, manifest.parent) for path in (Path("out/train.rec"), manifest.with_suffix(".rec")))
        as_good = ours > theirs - 0.05
        print(f"  PSNR {ours:.2f} against {theirs:.2f} dB{'' if as_good else ', which is WORSE'}")
        met = met and as_good
    return met


def loading(case, rounds):
    size, count, side, target, crop, batch, strength = LOADING[case]
    experiment = {"measure": "throughput", "model": "lenet", "dataset": "photos", "image_size": crop, "batch": batch}
    photos = {"source": str(listed(size, count))} | ({"resize": side} if side else {})
    study = {
        "name": "bench",
        "datasets": {"photos": photos},
        "experiments": {"a": experiment | {"augmentation": strength}},
    }
    entry = Plan(validate(study)).entries[0]
    job.pack(entry.dataset, STORE_HERE)
    given = json.dumps(entry.cell.to_json()), STORE_HERE.packed_folder(entry.dataset.name), 3
    speeds = interleaved(["ours", "theirs"], lambda name: float(in_mxnet(LOADERS, name, *given)), rounds)
    return judged(f"loading {crop} px with augmentation {strength}, against ImageRecordIter", *speeds.values(), target)


def compare(case, rounds):
    return packing(case, rounds) if case in PACKING else loading(case, rounds)


if __name__ == "__main__":
    sys.exit(main(__doc__, PACKING | LOADING, compare))

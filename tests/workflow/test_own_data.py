import numpy as np
import pytest
from pictures import encoded, write
from PIL import Image
from support import LEARN, SPEED, StudyFolder, succeeded

pytestmark = pytest.mark.slow

COLOURS = {"<b>red": (200, 40, 40), "green": (40, 200, 40), "blue": (40, 40, 200)}


def photo(colour, seed):
    draw = np.random.RandomState(seed)
    noisy = np.clip(draw.normal(colour, 40, (*draw.randint(70, 110, 2), 3)), 0, 255)
    return encoded(Image.fromarray(noisy.astype(np.uint8)), "JPEG")


def test_a_folder_of_photos_is_learnt_and_only_a_changed_image_retrains(tmp_path):
    def study(source):
        learn = LEARN | {"dataset": "mine", "epochs": 4, "batch": 6, "augmentation": "strong"}
        mine = {"source": source, "resize": 72, "skip_bad": True, "stage": str(tmp_path / "scratch")}
        return {"name": "trial", "datasets": {"mine": mine}, "experiments": {"learn": learn, "speed": SPEED}}

    files = {f"{name}/{seed}.jpg": photo(colour, seed) for name, colour in COLOURS.items() for seed in range(20)}
    write(tmp_path / "photos", files | {"blue/broken.jpg": b""})
    folder = StudyFolder.create(tmp_path / "study", study("../photos"))
    assert "skipped 1 (it is empty): blue/broken.jpg" in succeeded(folder.snakemake())
    assert folder.table("convergence")["test_accuracy"].tolist() == [1]
    assert len(list(tmp_path.glob("scratch/*/*/*.rec"))) == 2
    page = folder.report.read_text()
    assert (page.count("data:image/jpeg"), "blue/broken.jpg" in page, "<b>red" in page) == (3, True, False)

    (tmp_path / "photos").rename(tmp_path / "moved")
    assert "rule train" not in succeeded(folder.configure(study("../moved")).snakemake("--dry-run"))
    write(tmp_path / "moved", {"blue/0.jpg": photo(COLOURS["blue"], 99)})
    assert succeeded(folder.snakemake("--dry-run")).count("rule train") == 1

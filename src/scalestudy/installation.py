"""Where this installation keeps its workflow files and its cache."""

import os
from pathlib import Path

import platformdirs

PACKAGE = Path(__file__).resolve().parent
# A wheel carries the workflow inside the package; a checkout has it at the top.
WORKFLOW = PACKAGE / "shipped" if (PACKAGE / "shipped").is_dir() else PACKAGE.parents[1]
SNAKEFILE = WORKFLOW / "Snakefile"
PATH_VARIABLE = "SCALESTUDY_PATH"  # The driver's PATH, as it was before `--sdm conda` changed it for a job.


def cache_folder() -> Path:
    """Engine environments and downloads, which studies share."""
    chosen = os.environ.get("SCALESTUDY_CACHE")
    return Path(chosen).expanduser().absolute() if chosen else platformdirs.user_cache_path("scalestudy")

"""Records what a release answers to its keys.yaml and commands.txt, as VERSION/interface.json. See README.md.

It fails if those files, or the study in the release's folder, leave out anything that the release offers.
"""

import json
import re
import shutil
import tempfile
from pathlib import Path

from opening import Release, files_in, flags_of, planned_cells, printed_by, scalestudy, write_config

from scalestudy import __version__
from scalestudy.installation import WORKFLOW

RELEASE = Release(__version__)


def words_in(value):
    """Every key and every piece of text in a config."""
    if isinstance(value, dict):
        return set(value) | words_in(list(value.values()))
    if isinstance(value, list):
        return set().union(*map(words_in, value))
    return {value}


def choices_in(schema):
    if isinstance(schema, list):
        return set().union(*map(choices_in, schema))
    if isinstance(schema, dict):
        return {*schema.get("enum", []), *schema.get("properties", [])} | choices_in(list(schema.values()))
    return set()


def documented(page, heading):
    """The names in the first column of a table of the docs."""
    table = (WORKFLOW / "docs" / page).read_text().partition(f"| {heading} |")[2].partition("\n\n")[0]
    first_cells = " ".join(row.split("|")[1] for row in table.splitlines()[2:])
    return set(re.findall(r"`(\{?[\w-]+\}?)", first_cells)) - {"params"}


def check_nothing_is_left_out(study, flags):
    schema = json.loads((WORKFLOW / "config/config.schema.json").read_text())
    in_keys = words_in(list(RELEASE.key_studies.values()))
    left_out = (choices_in(schema) | documented("syncs.md", "`sync`")) - in_keys
    keys_text, sync_text = (RELEASE.folder / "keys.yaml").read_text(), (study / "smoothed.py").read_text()
    left_out |= {name for name in documented("own-code.md", "Placeholder") if name not in keys_text}
    left_out |= {name for name in documented("own-code.md", "Group") if f"(?P<{name}>" not in keys_text}
    left_out |= {name for name in documented("syncs.md", "`worker.`") if f"worker.{name}" not in sync_text}
    for command, offered in flags.items():
        used = " ".join(line for line in RELEASE.command_lines if line.startswith(command)).split()
        left_out |= {f"{command} {flag}" for flag in offered if flag not in used}
    assert not left_out, f"nothing uses {sorted(left_out)}"


def importable_names(study):
    texts = [path.read_text() for path in (study / "Snakefile", WORKFLOW / "README.md", *WORKFLOW.glob("docs/*.md"))]
    imports = re.findall(r"from (scalestudy[\w.]*) import (\w+)", "\n".join(texts))
    programs = re.findall(r"python -m (scalestudy[\w.]*)", "\n".join(texts))
    return sorted({*programs, *(f"{module}:{name}" for module, name in imports)})


def record_answer(study, line):
    with tempfile.TemporaryDirectory() as scratch:
        folder = shutil.copytree(study, Path(scratch, "study"))
        answer = scalestudy(folder, line)
        record = {"status": answer.status, "files": files_in(folder / "out") + files_in(folder / "new-study")}
        if line.startswith("predict") and answer.status == 0:
            record["table"] = answer.printed.splitlines()
        record["tables"] = {path.name: path.read_text().splitlines() for path in sorted(folder.glob("out/*.csv"))}
        return record


def main():
    with tempfile.TemporaryDirectory() as scratch:
        study = RELEASE.unpack(Path(scratch))
        commands = re.search(r"\{([a-z,]+)\}", printed_by(study, "--help"))[1].split(",")
        flags = {command: flags_of(command) for command in commands}
        check_nothing_is_left_out(study, flags)
        shipped = [str(path.relative_to(study)) for path in sorted(study.glob("config/studies/*.yaml"))]
        interface = {
            "flags": flags,
            "importable": importable_names(study),
            "shipped_studies": {config: planned_cells(study, config) for config in shipped},
            "key_studies": {
                name: planned_cells(study, write_config(study, values)) for name, values in RELEASE.key_studies.items()
            },
            "answers": {line: record_answer(study, line) for line in RELEASE.command_lines},
        }
    (RELEASE.folder / "interface.json").write_text(json.dumps(interface, indent=1) + "\n")


if __name__ == "__main__":
    main()

"""The manual against itself and against the product: its links, its commands, its configs and its glossary."""

import re
import runpy
import shlex
from functools import cache
from pathlib import Path

import pytest
import yaml
from markdown_it import MarkdownIt
from support import ROOT

from scalestudy.cli.arguments import parser_for_all
from scalestudy.cli.init import init
from scalestudy.config.devices import load_devices
from scalestudy.config.load import DEFAULT_CONFIG, validate
from scalestudy.config.schema import Study
from scalestudy.config.yaml_files import merged

README = ROOT / "README.md"
GLOSSARY = ROOT / "docs/glossary.md"
PAGES = [README, ROOT / "config/README.md", *sorted(ROOT.glob("docs/*.md"))]
# An example that has only some keys of an experiment is laid over this one.
EXPERIMENT = {"measure": "throughput", "engine": "command", "command": "python train.py"}
TUNED_EXPERIMENT = {"measure": "convergence", "model": "lenet", "dataset": "mnist-5k", "epochs": 1}


@cache
def blocks_of(page):
    return MarkdownIt().enable("table").parse(page.read_text())


def spans_of(page):
    return [span for block in blocks_of(page) for span in block.children or ()]


def examples_of(page, language):
    return [block.content for block in blocks_of(page) if block.type == "fence" and block.info == language]


def links_of(page):
    """Each file that the page links to, with the anchor, which may be empty."""
    addresses = (span.attrs.get("href") or span.attrs.get("src") for span in spans_of(page))
    parts = (address.partition("#") for address in addresses if address and "://" not in address)
    return [((page.parent / name).resolve() if name else page, anchor) for name, _, anchor in parts]


def anchors_of(page):
    """As GitHub makes them of the headings."""
    blocks = blocks_of(page)
    headings = (blocks[place + 1].content for place, block in enumerate(blocks) if block.type == "heading_open")
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def command_lines_of(page):
    for example in examples_of(page, "sh"):
        for line in re.split(r"\n|&&", example.replace("\\\n", "")):
            words = shlex.split(line, comments=True)
            if words and Path(words[0]).name == "scalestudy":
                yield words[1:]


def test_every_link_leads_to_a_file_and_a_heading():
    broken = [
        f"{page.name} -> {target.name}#{anchor}"
        for page in PAGES
        for target, anchor in links_of(page)
        if not target.exists() or (anchor and anchor not in anchors_of(target))
    ]
    assert broken == []


def test_the_readme_links_to_every_page():
    assert set(PAGES) - {target for target, _ in links_of(README)} == {README}


def test_every_page_that_the_source_or_a_config_names_exists():
    files = [*ROOT.glob("src/**/*.py"), *ROOT.glob("config/**/*.yaml"), ROOT / "config/README.md"]
    named = {name for file in files for name in re.findall(r"(?<![\w/])docs/[\w-]+\.md", file.read_text())}
    assert named
    assert [name for name in named if not (ROOT / name).exists()] == []


def test_every_module_that_the_architecture_names_exists():
    modules = [path.as_posix() for folder in ("src", "tests") for path in (ROOT / folder).rglob("*.py")]
    named = re.findall(r"`([\w/]+\.py)`", (ROOT / "docs/architecture.md").read_text())
    assert named
    assert [name for name in named if not any(module.endswith(f"/{name}") for module in modules)] == []


@pytest.mark.parametrize("words", [words for page in PAGES for words in command_lines_of(page)], ids=shlex.join)
def test_a_command_line_is_accepted(words):
    parser_for_all().parse_args(words)


def test_a_command_in_a_sentence_exists_and_has_its_flags(capsys):
    parser = parser_for_all()
    for page in PAGES:
        for span in spans_of(page):
            if span.type == "code_inline" and (named := re.match(r"scalestudy ([a-z]+)", span.content)):
                with pytest.raises(SystemExit, match="0"):
                    parser.parse_args([named[1], "--help"])
                flags = re.findall(r"--[a-z-]+", span.content.partition(" -- ")[0])
                assert set(flags) <= set(re.findall(r"--[a-z-]+", capsys.readouterr().out)), span.content


@pytest.fixture(scope="module")
def study_folder(tmp_path_factory):
    """A new one, with the user's own files that the examples name."""
    folder = tmp_path_factory.mktemp("study")
    init(folder)
    (folder / "train.py").touch()
    for page in PAGES:
        for example in examples_of(page, "python"):
            if named := re.match(r"# (\S+\.py)\n", example):
                (folder / named[1]).parent.mkdir(exist_ok=True)
                (folder / named[1]).write_text(example)
    return folder


@pytest.mark.parametrize(
    "example", [pytest.param(example, id=page.stem) for page in PAGES for example in examples_of(page, "yaml")]
)
def test_an_example_of_a_config_is_accepted(example, study_folder, tmp_path, monkeypatch):
    monkeypatch.chdir(study_folder)
    values = yaml.safe_load(example)
    if example.startswith("# config/devices.yaml"):
        (tmp_path / "devices.yaml").write_text(example)
        assert values.keys() <= load_devices(tmp_path / "devices.yaml").keys()
    elif not values.keys() <= Study.model_fields.keys():
        experiment = TUNED_EXPERIMENT if "tune" in values else EXPERIMENT
        validate({"name": "example", "experiments": {"one": experiment | values}})
    elif "experiments" in values and not example.startswith("# more.yaml"):
        validate({"name": "example"} | values)
    else:
        validate(merged(yaml.safe_load(DEFAULT_CONFIG.read_text()), values))


def test_the_glossary_has_every_term_that_a_page_defines_in_italics():
    first_cells = re.findall(r"^\| (.+?) \|", GLOSSARY.read_text(), re.MULTILINE)
    terms = {term.lower() for cell in first_cells for term in cell.split(", ")}
    defined = set()
    for page in PAGES:
        spans = spans_of(page)
        defined |= {spans[place + 1].content.lower() for place, span in enumerate(spans) if span.type == "em_open"}
    assert "doubt" in defined
    assert {term for term in defined if term not in terms and term.removesuffix("s") not in terms} == set()


def test_the_glossary_has_every_column():
    renewed = runpy.run_path(str(ROOT / "docs/column_index.py"))["renewed_glossary"]()
    assert GLOSSARY.read_text() == renewed, "run `python docs/column_index.py`"
    declared = set(re.findall(r"^\| `(\w+)`", (ROOT / "docs/columns.md").read_text(), re.MULTILINE))
    assert declared <= set(re.findall(r"`(\w+)` \[", renewed))

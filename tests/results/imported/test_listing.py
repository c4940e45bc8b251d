import pytest

from scalestudy.core.errors import StudyError
from scalestudy.results.imported.listing import listing_of_paths
from scalestudy.results.imported.runs_table import listing_of_tables


@pytest.fixture
def listed(tmp_path):
    def read(text, encoding="utf-8", **defaults):
        (tmp_path / "RUNS.csv").write_bytes(text.encode(encoding))
        return listing_of_tables([tmp_path / "RUNS.csv"], defaults, decimal=None)

    return read


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("path,devices,global_batch\nlogs/a  b.log,16,1024\n", "utf-8"),
        ("Our runs\r\n\r\nLog file;GPUs;Global batch;\r\nlogs/a  b.log;16,0;1.024;\r\n;;;\r\n", "utf-8-sig"),
        ("Path\tNodes\tGPUs per node\tTotal batch\n# old\nlogs/a  b.log\t2\t8\t1,024\n", "utf-16"),
        ("| path | devices | global_batch |\n|---|--:|--:|\n| logs/a  b.log | 16 GPUs | 1 024 |\n", "utf-8"),
    ],
)
def test_a_table_is_read_as_people_save_it(listed, tmp_path, text, encoding):
    (run,) = listed(text, encoding).runs
    assert (run.path, run.stated.devices, run.stated.global_batch) == (tmp_path / "logs/a  b.log", 16, 1024)
    assert not run.labels


def test_a_pattern_stays_as_it_was_typed(listed):
    pattern = r"(a|b|c);  \N{MICRO SIGN}s (?P<step_ms>\d{1,3}).*".replace(r"\N{MICRO SIGN}", "\N{MICRO SIGN}")
    (run,) = listed(f'path,devices,metrics\na.log,1,"{pattern}\nmlperf"\n').runs
    assert run.stated.metrics == (pattern, "mlperf")


def test_the_header_tells_the_separator_whatever_the_patterns_hold(listed):
    pattern = r"(?:step|iter) (?P<step_ms>\d+)"
    (run,) = listed(f"path, devices, metrics\na.log, 2, {pattern}\n").runs
    assert (run.name, run.stated.devices, run.stated.metrics) == ("a.log", 2, (pattern,))


def test_flags_fill_only_the_empty_cells_and_other_columns_are_axes(listed):
    listing = listed("path,devices,grad_accum,loss_scale,notes\na,1,4,128,x\nb,2,,128,y\n", accumulation=2)
    assert [(run.stated.accumulation, run.labels) for run in listing.runs] == [
        (n, {"loss_scale": "128"}) for n in (4, 2)
    ]
    assert listing.remarks == ['The column "notes" of RUNS.csv is not used.']


def test_a_path_may_have_wildcards_or_backslashes(listed, tmp_path):
    (tmp_path / "logs").mkdir()
    for name in ("a1.log", "a2.log", "b[1].log", "c.log"):
        (tmp_path / "logs" / name).touch()
    runs = listed("path,devices\nlogs/a*.log,1\nlogs/b[1].log,2\nlogs\\c.log,4\n").runs
    assert [(run.path.name, run.stated.devices) for run in runs] == [
        *(("a1.log", 1), ("a2.log", 1), ("b[1].log", 2), ("c.log", 4))
    ]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("step 1 speed 10\n", "no table of runs.*--devices-from"),
        ("path,devices\n", "no rows"),
        ("path,devices\na.log,\n", "line 2: it has no device count"),
        ("path,devices\n,2\n", "line 2: it has no path"),
        ("path,devices\na.log,two\n", 'line 2: "two" under "devices" is not a whole number'),
        ("path,devices\na.log,1,024\n", "more values than the 2 columns"),
        ("path,devices,GPUs\na.log,1,2\n", "both look like devices"),
        ("path,devices,nodes\na.log,2,4\n", "4 nodes do not fit 2 devices"),
        ("path,devices,batch,global_batch\na.log,4,8,48\n", "48 does not fit 4"),
        ("path,devices,metrics\na.log,1,hugingface\n", 'did you mean "huggingface"'),
        ("path,devices,metrics\na.log,1,speed (\\d+)\n", "no named group"),
        ("path,devices,metrics\na.log,1,speed (\n", "no regular expression"),
        ("path,devices,metrics_scope\na.log,1,node\n", "metrics_scope cannot be \"node\": it should be 'job' or"),
    ],
)
def test_a_faulty_table_is_refused_with_its_cause(listed, text, cause):
    with pytest.raises(StudyError, match=cause):
        listed(text)


def test_a_path_gives_its_devices_and_any_named_setting(tmp_path):
    paths = [tmp_path / "vit-8gpu-s0/bert-2gpu-s3.log", tmp_path / "notes.txt", tmp_path / "bert-0gpu-s1.log"]
    listing = listing_of_paths(paths, r"(?P<model>[a-z]+)-(\d+)gpu-s(?P<seed>\d)", {})
    assert [(run.stated.devices, run.stated.seed, run.labels) for run in listing.runs] == [(2, 3, {"model": "bert"})]
    assert [cause.split()[:3] for _, cause in listing.unlisted] == [
        ["its", "path", "does"],
        ["devices", "cannot", "be"],
    ]


@pytest.mark.parametrize("pattern", [r"run-\d+gpu", r"(\d+)n(\d+)g"])
def test_a_pattern_must_say_which_group_has_the_devices(pattern):
    with pytest.raises(StudyError, match="needs one group for the count"):
        listing_of_paths([], pattern, {})

import contextlib
import csv
import io

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from scalestudy.core.errors import StudyError
from scalestudy.tasks.images.choices import Choices
from scalestudy.tasks.images.sources import recognise
from scalestudy.tasks.images.sources.rows import read_columns, read_rows

IMAGES = {"pics/a b.png": 1, "pics/2 c.png": 2}
NAMED = {"train": [(1, "fox"), (2, "cat")]}
NUMBERED = {"train": [(1, "1"), (2, "0")]}


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("a.lst", "0\t1.000000\tpics/a b.png\n1\t0.000000\tpics/2 c.png\n", NUMBERED),
        ("a.lst", "\ufeff7 1 pics/a b.png\r\n\r\n7   0  pics\\2 c.png \r\n", NUMBERED),
        ("a.csv", "path,label\npics/a b.png,fox\npics/2 c.png,cat", NAMED),
        ("a.csv", "pics/a b.png,1\npics/2 c.png,0\n", NUMBERED),
        (
            "a.CSV",
            "\ufeffPets, 2024;;\r\n;;\r\nID;Class;File Name\r\n1;fox;pics\\a b.png\r\n;;\r\n2;cat;PICS\\2 C.PNG\r\n",
            NAMED,
        ),
        (
            "a.csv",
            'sep=;\nLABEL;IMAGE\n"1,0";"C:\\Users\\me\\pics\\a b.png"\n0,0;C:\\Users\\me\\pics\\2 c.png\n',
            NUMBERED,
        ),
        ("a.tsv", "file\tlabel\r\npics/a b.png\tfox\r\npics/2 c.png\t cat \r\n".encode("utf-16"), NAMED),
        ("a.txt", "pics/a b.png 1\npics/2 c.png 0\n", NUMBERED),
        ("a.csv", "scan,diagnosis\npics/a b.png,1\npics/2 c.png,0\n", NUMBERED),
        ("a.csv", "name,label,is_valid\npics/a b.png,fox,True\n", {"val": [(1, "fox")]}),
        ("a.csv", "code,grade\n2 c,0\na b,1\n", NUMBERED),
        ("a.csv", "a b,1\n2 c,0\n", NUMBERED),
        ("a.csv", "file, cat, fox\na b.png, 0, 1\n2 c.png, 1.0, 0.0\n", NAMED),
        ("a.csv", "image,x,y,z\na b,0,1,0\n2 c,0,0,1\n", {"train": [(1, "y"), (2, "z")]}),
        ("a.txt", "# Pets\npics/a b.png red fox\n", {"train": [(1, "red fox")]}),
        ("a.txt", "1 pics/a b.png\n0 pics/2 c.png\n", NUMBERED),
        ("a.txt", "path label split\npics/a b.png fox train\npics/2 c.png cat train\n", NAMED),
        ("a.jsonl", '{"file_name": "a b.png", "label": [1]}\n\n{"label": 0, "file_name": "2 c.png"}', NUMBERED),
        ("a.json", '{"a b.png": "fox", "2 c.png": "cat"}', NAMED),
        ("a.json", '{"a b.png": {"class": "fox", "age": 1}, "2 c.png": {"class": "cat"}}', NAMED),
        ("a.json", '{"train": [["pics/a b.png", 0, "fox"], ["pics/2 c.png", 1, "cat"]]}', NAMED),
        ("a.json", '{"fox": ["pics/a b"], "cat": ["pics/2 c"]}', NAMED),
        (
            "a.json",
            '{"images": [{"id": 7, "file_name": "pics/a b.png"}], "categories": [{"id": 3, "name": "fox"}],'
            '"annotations": [{"image_id": 7, "category_id": 3}]}',
            {"train": [(1, "fox")]},
        ),
        ("pics.csv", "id,breed\na b,fox\n2 c,cat\n", NAMED),
        ("a.csv", "path,label\rpics/a b.png,thé\r".encode("cp1252"), {"train": [(1, "thé")]}),
        (
            "a.csv",
            "path,label,Split\npics/a b.png,fox,Train\npics/2 c.png,fox,VALID\n",
            {"train": [(1, "fox")], "val": [(2, "fox")]},
        ),
    ],
)
def test_every_row_is_packed_once_with_its_own_label(having, name, content, expected):
    assert having(IMAGES | {name: content})(name) == expected


def test_a_folder_may_have_a_manifest_for_each_split(having):
    pack = having(IMAGES | {"train.csv": "pics/a b.png,fox\npics/2 c.png,cat\n", "val.csv": "pics/a b.png,fox\n"})
    assert (pack(), pack.classes) == (NAMED | {"val": [(1, "fox")]}, ["cat", "fox"])
    assert "in two splits, which flatters scores: see train.csv, line 1 and val.csv, line 1" in pack.said


def test_numbers_are_kept_and_paths_may_start_at_a_root(having):
    pack = having(IMAGES | {"lists/a.lst": "0 10 a b.png\n1 2 2 c.png\n"})
    assert "give their folder as `root`" in having({"lists/b.lst": "0 1 a b.png\n"}).refusal("lists/b.lst")
    assert pack("lists/a.lst", "--root", pack.folder / "pics") == {"train": [(1, "10"), (2, "2")]}
    assert pack.classes == [str(label) for label in range(11)]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.lst", "0\t16777217\tpics/a b.png\n", "line 1: the label 16777217 is over 16777216, and RecordIO's float32"),
        ("a.lst", "0\t-1\tpics/a b.png\n", "no class number"),
        ("a.lst", "0\t0.5\tpics/a b.png\n", "no class number"),
        ("a.lst", "0\t1\t2\tpics/a b.png\n", "line 1 has several labels"),
        ("a.lst", "pics/a.png 1\n", "an id, a label and a path"),
        ("a.csv", "path,label\npics/a b.png,cat,dog\n", "line 2 has 3 values for 2 columns"),
        ("a.csv", "path,label\npics/a b.png,1 2\n", "several labels"),
        ("a.csv", "path,label\npics/a b.png,cat|dog\npics/2 c.png,cat\n", "several labels"),
        ("a.csv", "path,label1,label2\npics/a b.png,1,2\n", "several columns of labels"),
        ("a.csv", "pics/a b.png,1,2\n", "one label for each image"),
        ("a.csv", "path,label\npics/a b.png,cat\npics/a b.png,dog\n", "line 3 give one image different labels"),
        ("a.csv", 'path,label,note\npics/a b.png,cat,"odd\npics/2 c.png,dog,\n', "line 2: check its quotation marks"),
        ("a.csv", "path,label\na.png,rust\nb.png,scab\npics/a b.png,rust scab\n", "line 4 has several labels"),
        ("a.csv", "label,id\n#N/A,pics/a b\n", "which is no class"),
        ("a.csv", "path,category,species\npics/a b.png,pet,cat\n", "could each be the label"),
        ("a.csv", "path,label\npics/a b.png,\n", "line 2 has no label"),
        ("a.csv", "path,label,split\npics/a b.png,cat,extra\n", '"extra" is not train, val or test'),
        ("a.csv", "path,label\npics/a b.png,cat\npics/gone.png,cat\n", "gone.png: it is missing"),
        ("a.csv", "path,split\npics/a b.png,train\npics/2 c.png,test\n", "line 2 has no label"),
        ("a.csv", "pics/a b.png,train\npics/2 c.png,val\n", "line 1 has no label"),
        ("a.csv", "file,cat,fox\na b.png,0,1\n2 c.png,1,1\n", "line 3 has several labels, cat and fox"),
        ("a.csv", "file,cat,fox\na b.png,0,1\n2 c.png,0,0\n", "line 3 has no label"),
        ("a.jsonl", '{"file_name": "a b.png", "label": ["fox", "cat"]}', "line 1 has several labels"),
        ("a.jsonl", '{"file_name": "a b.png", "text": "a red fox"}', "has no label"),
        ("a.jsonl", '{"file_name": "a b.png", "label": 1}\n{"file', "line 2 is not JSON"),
        ("a.csv", "path,age,kind\npics/a b.png,12,fox\n", "if kind is the label, say so"),
        ("a.csv", "code,grade\ngone,1\na b,0\n2 c,1\n", "gone: it is missing"),
        ("a.csv", "gone,fox\na b,cat\n2 c,fox\n", "gone: it is missing"),
        ("a.csv", "file,cat,fox\na b,0,1e0\n2 c,1,n/a\nb,1,0\n", 'line 3: "n/a" under fox is neither 0 nor 1'),
        ("a.csv", "path,label\n", "has no rows"),
        ("a.csv", "", "no header"),
    ],
)
def test_what_could_mislabel_is_refused_with_its_line(having, name, content, message):
    assert message in having(IMAGES | {name: content}).refusal(name)


def test_a_spreadsheet_is_a_manifest(having):
    pack, book = having(IMAGES), openpyxl.Workbook()
    for row in (["Pets"], ["File", "Class"], ["pics/a b.png", 1], ["pics/2 c.png", 0.0]):
        book.active.append(row)
    book.save(pack.folder / "a.xlsx")
    book.create_sheet("Test").append(["File", "Class"])
    book.save(pack.folder.parent / "two.xlsx")
    assert "save each as a CSV file" in pack.refusal("../two.xlsx")
    assert pack("a.xlsx") == pack() == NUMBERED


def test_columns_may_be_named_by_header_or_by_number(having):
    table = "mask,Scan File,label,grade,part\nx.png,a b.png,0,fox,train\nx.png,2 c.png,0,cat,train\n"
    pack = having(IMAGES | {"a.csv": table})
    assert "give one of these as `label_column`: mask, Scan File" in pack.refusal("a.csv", "--label-column", "kind")
    assert pack("a.csv", "--path-column", "scan_file", "--label-column", "4", "--split-column", "part") == NAMED


def test_labels_that_are_almost_alike_are_pointed_out(having):
    pack = having(IMAGES | {"a.csv": "pics/a b.png,c\u200cat\npics/2 c.png,C\u200cat.\n"})
    assert len(pack("a.csv")["train"]) == len(pack.classes) == 2
    assert "these classes are spelt almost alike" in pack.said


def test_a_foreign_path_never_falls_back_to_a_namesake(having):
    pack = having({"cat/1.png": 1, "1.png": 2, "a.csv": "D:\\data\\cat\\1.png,cat\nD:\\data\\dog\\1.png,dog\n"})
    assert "it is missing" in pack.refusal("a.csv")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    (path := tmp_path_factory.mktemp("manifests") / "a.png").touch()
    return path.parent


words = st.text("abé ,;\"'|1", min_size=1, max_size=6).map(str.strip).filter(bool)


@given(
    st.lists(st.tuples(words.map("{}.jpg".format), words), min_size=1, max_size=4),
    st.sampled_from(",;\t"),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    st.sampled_from([[], [["A title"]], [["Images", "2024"], []]]),
    st.sampled_from(["\n", "\r\n"]),
)
def test_any_table_that_a_spreadsheet_writes_gives_its_rows(folder, rows, delimiter, encoding, title, ending):
    csv.writer(text := io.StringIO(), delimiter=delimiter, lineterminator=ending).writerows(
        [*title, ["File", "CLASS"], *rows, []]
    )
    (folder / "a.csv").write_bytes(text.getvalue().encode(encoding))
    columns = read_columns(folder / "a.csv", bool, Choices())
    assert [(row.path, row.label) for row in read_rows(folder / "a.csv", bool, columns)] == rows


pieces = [
    b"a.png",
    b"path",
    b"label",
    b"split",
    b"1",
    b"-",
    b"e9",
    b",",
    b";",
    b"\t",
    b" ",
    b"\n",
    b"\r",
    b'"',
    b"\0",
    b"\xff\xfe",
    b"\\",
    b"}",
    b"[]",
]


@given(
    st.sampled_from(["a.csv", "a.lst", "a.txt", "a.jsonl", "a.json"]),
    st.sampled_from([b"", b"path,label\na.png,", b"0 1 a.png\n", b"a.png ", b'{"file":"a.png","label":']),
    st.lists(st.sampled_from(pieces)),
)
def test_any_bytes_give_labels_with_classes_or_a_clear_error(folder, name, start, rest):
    (folder / name).write_bytes(start + b"".join(rest)[:12])
    with contextlib.suppress(StudyError):
        listing = recognise(folder / name, Choices()).open()
        assert all(
            0 <= part.labels.min() <= part.labels.max() < len(listing.classes) for part in listing.parts.values()
        )

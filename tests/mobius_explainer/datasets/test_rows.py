import csv
import gzip
import json

import datasets
import numpy as np
import pandas as pd
import pytest
from PIL import Image

from mobius_explainer.datasets.records import Unreadable
from mobius_explainer.datasets.rows import Rows

TEXTS = ["Good, but not great!", 'she said "café"; twice', "NA", "null", "007", "=1+1", "2024-01-02", "a\nb"]
LABELS = list("10101010")
CLEAN = [(row, *pair) for row, pair in enumerate(zip(TEXTS, LABELS, strict=True))]
BODY = [[row, text, label] for row, text, label in CLEAN]
HEADER = ["id", "text", "label"]


def read(source, **columns):
    return [(row.number, row.x, row.label) for row in Rows(source, **columns)]


def inputs(source, **columns):
    return [row.x for row in Rows(source, **columns)]


@pytest.fixture
def file(tmp_path):
    def write(content, name="rows.csv"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return write


def saved(path, rows, encoding="utf-8", **dialect):
    with path.open("w", encoding=encoding, newline="") as file:
        csv.writer(file, **dialect).writerows(rows)
    return path


@pytest.mark.parametrize("delimiter", ",;\t|")
@pytest.mark.parametrize(
    "above", [[], [["Reviews, May", "", ""], ["", "", ""]], [["Text"], []], [["sep=;"]], [["By", "me"], []]]
)
def test_a_table_from_a_spreadsheet_reads_as_a_clean_one(tmp_path, delimiter, above):
    rows = [*above, ["ID", "Text ", "LABEL"], *BODY[:2], [], ["", "", ""], *BODY[2:], ["", "", ""]]
    path = saved(tmp_path / "rows [1].CSV", rows, "utf-8-sig", delimiter=delimiter)
    assert read(path, label_column="label") == CLEAN


@pytest.mark.parametrize("seed", range(20))
def test_any_text_that_the_csv_module_writes_comes_back(tmp_path, seed):
    rng = np.random.default_rng(seed)
    texts = ["<" + "".join(rng.choice(list('ab ,;|"\n\\'), 9)) + ">" for _ in range(20)]
    dialect = {"delimiter": ",;\t"[seed % 3], "quoting": (csv.QUOTE_ALL, csv.QUOTE_MINIMAL)[seed % 2]}
    rows = [[text, *["x"] * (seed % 4)] for text in ["text", *texts]]
    assert inputs(saved(tmp_path / "rows.csv", rows, **dialect)) == texts


def test_every_format_gives_the_same_rows(tmp_path, file):
    records = [{"Text": text, "label": int(label)} for _, text, label in CLEAN]
    table = pd.DataFrame(records)
    table.to_parquet(tmp_path / "rows [1].parquet")
    sources = [
        records,
        table,
        datasets.Dataset.from_list(records).with_format("numpy"),
        datasets.Dataset.from_list(records).to_iterable_dataset(),
        tmp_path / "rows [1].parquet",
        file("\ufeff" + "\r\n\r\n".join(map(json.dumps, records)), "rows.jsonl"),
        str(file(json.dumps(records, indent=1), "rows.json")),
        saved(tmp_path / "rows.txt", [HEADER, *BODY], delimiter="\t"),
    ]
    for source in sources:
        assert read(source, label_column="label") == CLEAN


def test_a_text_file_has_a_text_on_each_line(file):
    assert inputs(file('text, me\r\n\r\n "a, b \u2028c\n007', "a.txt")) == [
        "text, me",
        '"a, b \u2028c',
        "007",
    ]


def test_one_column_needs_no_quotes(file):
    content = 'text\ngood, not bad\n"a; b"\n"so" bad\ntext\n'
    assert inputs(file(content)) == ["good, not bad", "a; b", '"so" bad', "text"]


def test_a_tsv_without_quoting_keeps_its_quotes(file):
    texts = ['"so" bad', '"it opens', 'it closes"', '"never closed', "last"]
    assert inputs(file("text\tlabel\n" + "".join(f"{text}\t1\n" for text in texts), "rows.tsv")) == texts


def test_a_malformed_line_is_one_bad_row(file):
    first, comma, quote, last, note = inputs(file('text,label\na,1\nb, c,0\n"d, e,1\nf,0\nSource: us\n'))
    assert (first, last) == ("a", "f")
    assert comma.cause.startswith("line 3 has 3 cells")
    assert note.cause.startswith("line 6 has 1 cell ")
    assert quote.cause.startswith("line 4 has a quote")
    found = inputs(file('{"text": "a"}\n{"text": "b\n{"other": 1}\n{"text": null}\n"c"\n', "rows.jsonl"))
    assert [type(x) for x in found] == [str, Unreadable, Unreadable, type(None), str]


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        ("good fun\nbad film\n".encode("utf-16-le"), "a.txt", "save it as UTF-8"),
        ("good fun\ncafé\n".encode("utf-16-be"), "a.txt", "save it as UTF-8"),
        ("text\nОтличный фильм, но слишком длинный\n".encode("cp1251"), "a.csv", "save it as UTF-8"),
        ("good fun\nbad film\nText\nfine\n", "a.csv", "line 3 holds 'Text', but the line above"),
        ("good fun\n\nbad film\n\nText\n\nfine\n", "a.csv", "line 5 holds 'Text', but the line above"),
        ('{"train": [{"text": "a"}], "test": [{"text": "b"}]}', "a.json", "among 'train', 'test'"),
        (gzip.compress(b"text\ngood fun\n" * 9)[:-12], "a.csv.gz", "a.csv.gz: Truncated"),
        ("x", "a.ods", "give a CSV, TSV, .xlsx"),
        ("sentence;label\na;1\n", "a.csv", "no column 'text' among 'sentence', 'label'"),
        ("sentence,kind\nhello,text\nbye,text\n", "a.csv", "line above it looks like the header"),
        ("Text,TEXT\na,b\n", "a.csv", "2 columns are named 'text'"),
        ('{"sentence": "a"}\n', "a.jsonl", "no column 'text' among 'sentence'"),
        ('[\n{"text": "a"},\n', "a.json", "neither one JSON array"),
        ("PK", "a.xlsx", "a.xlsx: File is not a zip file"),
        ("no", "a.parquet", "a.parquet: Parquet file size"),
    ],
)
def test_a_file_that_cannot_be_read_names_the_cause(file, content, name, message):
    with pytest.raises(ValueError, match=message):
        read(file(content, name))


def test_pairs_and_a_missing_label_column(file):
    path = file("premise,hypothesis\na,b\n,\nc,\n")
    assert inputs(path, column="premise", pair_column="hypothesis") == [("a", "b"), ("c", "")]
    with pytest.raises(ValueError, match="no column 'gold'"):
        read(path, column="premise", label_column="gold")


def test_a_folder_of_images_is_labelled_by_its_subfolders(tmp_path):
    for name in "dog/b.PNG", "cat/a.jpg", ".cache/c.png":
        (tmp_path / name).parent.mkdir()
        Image.new("RGB", (8, 8)).save(tmp_path / name)
    (tmp_path / "notes.txt").write_text("not an image")
    expected = [(0, tmp_path / "cat/a.jpg", "cat"), (1, tmp_path / "dog/b.PNG", "dog")]
    assert read(tmp_path, label_column="label") == expected
    assert Rows(tmp_path).of_images


def test_a_name_is_looked_up_on_the_hub_and_a_missing_file_is_not(monkeypatch):
    asked = []

    def load_dataset(*name, streaming):
        asked.append(name)
        splits = {split: datasets.Dataset.from_dict({"text": [split]}) for split in ("train", "validation")}
        return datasets.IterableDatasetDict(
            {name: part.to_iterable_dataset() for name, part in splits.items()}
        )

    monkeypatch.setattr(datasets, "load_dataset", load_dataset)
    assert inputs("owner/name") == ["validation"]
    assert inputs("owner/name:part", split="train") == ["train"]
    with pytest.raises(ValueError, match="'train', 'validation'; got 'dev'"):
        inputs("owner/name", split="dev")
    for missing in "private/rows.csv", "not a list of texts":
        with pytest.raises(FileNotFoundError):
            inputs(missing)
    assert asked == [("owner/name", None), ("owner/name", "part"), ("owner/name", None)]

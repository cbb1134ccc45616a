import gzip
import hashlib
import json
import tracemalloc
from compression import bz2, zstd

import datasets
import numpy as np
import pandas as pd
import pytest
from PIL import Image

from mobius_explainer.datasets.decoding import decode
from mobius_explainer.datasets.rows import Row, Rows
from mobius_explainer.datasets.sources import SAMPLE_BYTES

TEXTS = ["It’s a “café” – très bien…", "€5, NA", "NA", "007", *(f"row {i}" for i in range(9))]
TABLE = pd.DataFrame({"text": TEXTS, "label": range(len(TEXTS))})
EXPECTED = [(text, str(label)) for label, text in enumerate(TEXTS)]


def labelled(source, **options):
    return [(row.x, row.label) for row in Rows(source, label_column="label", **options)]


@pytest.fixture
def read(tmp_path):
    def write_and_read(name, content, **columns):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return [row.x for row in Rows(tmp_path / name, **columns)]

    return write_and_read


def picture(path, shade=0):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("L", (2, 2), shade).save(path)
    return path


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_the_encodings_of_spreadsheets_are_read_from_files_and_from_bytes(read, encoding):
    assert read("a.csv", TABLE.to_csv(index=False).encode(encoding)) == TEXTS
    assert read("a.txt", "\r\n".join(TEXTS).encode(encoding)) == TEXTS
    for text in *TEXTS, "café", "", "text,label\n€5,1\ngood fun,0\n":
        assert decode(text.encode(encoding)) == text


def test_utf_8_is_never_taken_for_another_encoding():
    rng = np.random.default_rng(0)
    for _ in range(300):
        text = "".join(rng.choice(["€5", "good ", *"£é😊 ’—°!™½好я"], rng.integers(1, 9)))
        assert decode(text.encode()) == decode(text.encode("utf-8-sig")) == text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
@pytest.mark.parametrize("shift", range(4))
def test_a_large_file_may_have_its_first_accent_late_and_a_character_across_blocks(read, encoding, shift):
    accented = "déjà vu, très bien " if encoding == "cp1252" else "é😊😊😊 好好"
    texts = ["a" * (SAMPLE_BYTES + shift), (accented * 5000).strip()]
    for order in texts, texts[::-1]:
        assert read("a.txt", "\n".join(order).encode(encoding)) == order


@pytest.mark.parametrize(("suffix", "module"), [("gz", gzip), ("bz2", bz2), ("zst", zstd)])
def test_compressed_files(read, suffix, module):
    assert read(f"a.csv.{suffix}", module.compress(TABLE.to_csv().encode("cp1252"))) == TEXTS
    lines = TABLE.to_json(orient="records", lines=True)
    assert read(f"A.JSONL.{suffix.upper()}", module.compress(lines.encode())) == TEXTS


def test_a_workbook_is_read_from_the_sheet_that_has_the_column(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "a.xlsx") as book:
        pd.DataFrame({"Notes": ["From May"]}).to_excel(book, sheet_name="About")
        TABLE.to_excel(book, sheet_name="May", startrow=2, startcol=1, index=False)
        pd.DataFrame({"text": ["a\nb", 12], "label": [1, None]}).to_excel(book, sheet_name="June")
    assert labelled(path) == EXPECTED
    assert labelled(path, split="June") == [("a\nb", "1"), ("12", None)]
    with pytest.raises(ValueError, match="'May', 'June'; got 'July'"):
        Rows(path, split="July")


@pytest.mark.parametrize("header", ["text\tlabel", "text", '\n"Text"', "label;text", "text,label"])
def test_a_text_file_with_a_header_is_a_table(read, header):
    lines = [
        header.lower().strip().replace("text", text).replace("label", "1") for text in ("good fun", "bad")
    ]
    assert read("a.txt", "\n".join([header, *lines])) == ["good fun", "bad"]


@pytest.mark.parametrize("name", ["a.tsv", "a.txt"])
def test_quotes_do_not_join_the_lines_of_a_tsv_with_one_column(read, name):
    assert read(name, 'text\n"good fun\nbad film\nfine 12"\n') == ['"good fun', "bad film", 'fine 12"']


def test_what_stands_above_one_column_is_set_apart_or_marked_as_a_note(read):
    assert read("a.csv", "Reviews\n\ntext\ngood fun\nfine\n") == ["good fun", "fine"]
    assert read("a.csv", "# Exported in May\ntext\n# 1 film\n") == ["# 1 film"]
    assert read("a.csv", "sep=,\r\ntext\r\ngood fun\r\n") == ["good fun"]


def test_a_stray_nul_is_not_taken_for_utf_16(read):
    assert read("a.csv", "text,label\ngood fun\0,1\n") == ["good fun\0"]


def test_a_json_document_below_a_comment_is_one_error_and_not_a_row_a_line(read):
    with pytest.raises(ValueError, match="line 1 column 1"):
        read("a.json", '// reviews\n[\n"good",\n"bad"\n]\n')


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("orient", ["columns", "records", "index", "split", "table", "wrapped", "lists"])
def test_a_table_in_any_shape_of_json(tmp_path, orient, indent):
    others = {"wrapped": {"tags": ["x"], "data": TABLE.to_dict("records")}, "lists": TABLE.to_dict("list")}
    document = others.get(orient) or json.loads(TABLE.to_json(orient=orient))
    (tmp_path / "a.json").write_text(json.dumps(document, indent=indent))
    assert labelled(tmp_path / "a.json") == EXPECTED


def test_json_pairs_texts_and_a_lone_record(read):
    pairs = [("a man", "he sleeps"), ("a dog", "it runs")]
    assert read("a.jsonl", "\n".join(map(json.dumps, pairs))) == read("a.json", json.dumps(pairs)) == pairs
    assert read("a.json", '["good", "bad"]') == ["good", "bad"]
    assert read("a.jsonl", '{"text": "good", "replies": [{"text": "bad"}]}\n') == ["good"]


@pytest.mark.parametrize(("header", "column"), [("image", None), ("Image", None), ("file", "file")])
def test_a_column_of_paths_gives_the_pictures_beside_the_file(tmp_path, header, column):
    cat, dog = picture(tmp_path / "cat.png", 7), picture(tmp_path / "more" / "dog.png", 9)
    (path := tmp_path / "a.csv").write_text(
        f"{header},label\ncat.png,a\nmore\\dog.png,b\n{cat},a\ngone.png,c\n"
    )
    rows = Rows(path, column)
    *found, gone = rows
    assert rows.of_images
    assert [row.input.getpixel((0, 0)) for row in found] == [7, 9, 7]
    assert "gone.png" in gone.loaded().x.cause
    assert set(rows.paths()) == {path, cat, dog}


def test_a_text_that_names_a_picture_stays_a_text(read, tmp_path):
    picture(tmp_path / "cat.png")
    assert read("a.csv", "text,image\ncat.png,cat.png\n") == read("a.txt", "cat.png") == ["cat.png"]
    assert read("a.csv", "name\ndog.png\n", column="name") == ["dog.png"]
    assert list(Rows(tmp_path / "a.txt").paths()) == [tmp_path / "a.txt"]
    assert list(Rows(["cat.png"]).paths()) == []


def test_linked_class_folders_are_read_once_and_a_broken_link_fails(tmp_path):
    photos = picture(tmp_path / "photos" / "cat" / "a.png").parent.parent
    (photos / "dog").symlink_to(picture(tmp_path / "elsewhere" / "b.png").parent)
    (photos / "cat" / "up").symlink_to(photos)
    assert labelled(photos) == [(photos / "cat/a.png", "cat"), (photos / "dog/b.png", "dog")]
    (photos / "fox").symlink_to(tmp_path / "gone")
    assert "fox" in list(Rows(photos))[-1].loaded().x.cause


def test_a_reference_enters_the_digest_only_when_there_is_one():
    records = [{"text": "Jamal", "was": was} for was in ("Emily", "Greg", " ")]
    emily, greg, missing = Rows(records, reference_column="Was")
    assert (emily.x, emily.reference) == ("Jamal", "Emily")
    assert "no text in the column 'Was'" in missing.x.cause
    released = hashlib.sha256(b"'Jamal'").hexdigest()[:16]
    assert Row(0, "Jamal").digest() == released
    assert len({released, emily.digest(), greg.digest()}) == 3
    with pytest.raises(ValueError, match="no column 'before'"):
        Rows(records, reference_column="before")


def test_declared_class_names_are_handed_on(tmp_path):
    data = datasets.Dataset.from_dict({"text": ["a"], "Label": [1]})
    data = data.cast_column("Label", datasets.ClassLabel(names=["pos", "neg"]))
    data.to_parquet(tmp_path / "a.parquet")
    for source in data, tmp_path / "a.parquet":
        assert Rows(source, label_column="label").class_names == ["pos", "neg"]
        assert Rows(source).class_names == []


@pytest.mark.parametrize(("name", "line"), [("a.csv", '"{}"\n'), ("a.jsonl", '{{"text": "{}"}}\n')])
def test_a_large_file_is_never_in_memory_whole(tmp_path, name, line):
    (tmp_path / name).write_text(line.format("text") + line.format("good fun " * 200) * 4000)
    rows = Rows(tmp_path / name)
    tracemalloc.start()
    read, (_, peak) = sum(1 for _ in rows), tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert read >= 4000
    assert peak < (tmp_path / name).stat().st_size / 4

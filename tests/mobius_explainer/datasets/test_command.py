import json

import pytest
from PIL import Image

import tiny_models
from mobius_explainer.cli import main
from mobius_explainer.commands import options
from word_models import explainer


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")


@pytest.fixture
def planted(monkeypatch):
    monkeypatch.setattr(options, "load_explainer", lambda args: explainer())


def records(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


@pytest.mark.filterwarnings("ignore:1 of 3 rows failed")
def test_a_spreadsheets_file_gives_the_result_of_a_clean_one(tmp_path, planted, capsys):
    (tmp_path / "clean.csv").write_text('text,label\n"not, good",1\nboom,0\nnot good,0\n')
    messy = "Reviews;\r\n;\r\nText;Label\r\nnot, good;1\r\n;\r\nboom;0\r\nnot good;0\r\n"
    (tmp_path / "messy.csv").write_text(messy, "utf-8-sig")
    for name in "clean", "messy":
        assert main(["dataset", f"{name}.csv", "--label-column", "label", "--out", name]) == 0
    for name in "explanations.jsonl", "errors.jsonl", "findings.csv", "report.html":
        assert (tmp_path / "clean" / name).read_bytes() == (tmp_path / "messy" / name).read_bytes()
    assert [record["row"] for record in records(tmp_path / "clean/explanations.jsonl")] == [0, 2]
    assert Image.open("clean/findings.png").width > 600
    printed = capsys.readouterr().out
    assert "-3.00     2        0      0, 2  not × good" in printed
    assert "Wrong predictions: 1 of 2" in printed


@pytest.mark.filterwarnings("ignore:1 of 1 row failed")
@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no rows"),
        ("text,label\n,1\n", "no rows"),
        ("a,b\n1,2\n", "--column"),
        ("text\nboom", "every row"),
    ],
)
def test_nothing_to_show_is_an_error(tmp_path, planted, capsys, content, message):
    (tmp_path / "rows.csv").write_text(content)
    assert main(["dataset", "rows.csv"]) == 1
    assert message in capsys.readouterr().err


def test_a_worker_loads_a_model_by_name(tmp_path, text_model_folder):
    (tmp_path / "rows.txt").write_text("not good\nnever fails to impress\nleft out\n")
    command = ["dataset", "rows.txt", "--model", text_model_folder, "--limit", "2"]
    assert main([*command, "--out", "one"]) == main([*command, "--out", "many", "--workers", "1"]) == 0
    one, many = (records(tmp_path / name / "explanations.jsonl") for name in ("one", "many"))
    for alone, shared in zip(one, many, strict=True):
        assert shared["recovery"]["calls"]["values"] == pytest.approx(
            alone["recovery"]["calls"]["values"], abs=1e-5
        )
    assert len(many) == 2


def test_a_folder_of_images_shows_the_regions_behind_its_mistakes(tmp_path, image_model_folder, monkeypatch):
    for label in "tabby", "bull_mastiff":
        (tmp_path / "pets" / label).mkdir(parents=True)
        tiny_models.picture().save(tmp_path / "pets" / label / "a.png")
    monkeypatch.setattr(options, "IMAGE_MODEL", image_model_folder)
    monkeypatch.setattr(options, "explain_options", lambda args: {"features": 4})
    assert main(["dataset", "pets", "--label-column", "label"]) == 0
    files = [record["file"] for record in records(tmp_path / "explanations/explanations.jsonl")]
    assert files == ["pets/bull_mastiff/a.png", "pets/tabby/a.png"]
    page = (tmp_path / "explanations/report.html").read_text("utf-8")
    assert "of 2 labelled rows" in page
    assert '"iVBOR' in page  # how a PNG starts in base64

import json
import os
from copy import deepcopy
from dataclasses import replace

import numpy as np
import pytest

from explained import FIXTURES, demo, explain, image_layout, random_text, text_layout
from mobius_explainer import Explanation
from mobius_explainer.request import Request


@pytest.mark.parametrize(
    "layout",
    [
        text_layout("café\u2028“naïve”\t无聊 \ud83d", "second text here", read=5),
        text_layout(random_text(70)),
        image_layout(20, 20, cell=3),
    ],
)
def test_everything_survives_a_save(layout, tmp_path):
    saved = explain(layout, model="m", predicted_label="p", request=Request(weighting="shapley", max_order=2))
    saved = replace(saved, recovery=replace(saved.recovery, white_box=True))
    saved.save(tmp_path / "e.json")
    loaded = Explanation.load(tmp_path / "e.json")
    np.testing.assert_equal(vars(loaded.layout), vars(layout))
    assert loaded.spectrum == saved.spectrum
    np.testing.assert_equal(loaded.recovery.calls.masks, saved.recovery.calls.masks)
    assert (loaded.model, loaded.weighting, loaded.white_box) == ("m", "shapley", True)
    assert str(loaded) == str(saved)
    assert len((tmp_path / "e.json").read_text().splitlines()) == 1


def test_format_1_still_loads():
    assert demo().features == ["Her", "acting", "never", "fails", "to", "impress"]
    assert demo().spectrum[2, 3] == pytest.approx(19.13, abs=0.01)
    image = Explanation.load(FIXTURES / "image-format-1.json")
    assert image.spectrum == {(): -1, (0,): 2, (1, 5): -3}
    np.testing.assert_equal(vars(image.layout), vars(image_layout()))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_data_set_line_loads_however_an_editor_saved_it(encoding, tmp_path):
    (tmp_path / "e.json").write_text(json.dumps({"row": 3} | demo().to_dict(), indent=2), encoding)
    assert Explanation.load(tmp_path / "e.json").spectrum == demo().spectrum


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "not JSON"),
        (b"\x80\x04\x95 a pickle", "not JSON"),
        (b"[" * 100_000, "not JSON"),
        ((FIXTURES / "text-format-1.json").read_bytes()[:900], "damaged"),
        ((FIXTURES / "text-format-1.json").read_bytes() * 2, "several records"),
        (b"[1, 2]", "not a saved explanation"),
        (b'{"version": 1}', "not a saved explanation"),
        (b'{"format": "mobius-explanation", "version": 3}', "version 3.*upgrade"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_gets_its_cause(content, cause, tmp_path):
    (tmp_path / "bad.json").write_bytes(content)
    with pytest.raises(ValueError, match=rf"bad\.json.*{cause}"):
        Explanation.load(tmp_path / "bad.json")


def places(value, path=()):
    children = (
        value.items() if isinstance(value, dict) else enumerate(value[:2]) if isinstance(value, list) else ()
    )
    for key, child in children:
        yield (*path, key)
        yield from places(child, (*path, key))


@pytest.mark.parametrize("name", ["text-format-1.json", "image-format-1.json"])
def test_damage_anywhere_is_refused_or_harmless(name):
    whole, refused = json.loads((FIXTURES / name).read_text()), 0
    for *parents, key in places(whole):
        for junk in None, "junk", -7, [], {}:
            damaged = holder = deepcopy(whole)
            for parent in parents:
                holder = holder[parent]
            holder[key] = junk
            try:
                loaded = Explanation.from_dict(damaged)
            except ValueError as error:
                refused += str(error).startswith("the record")
            else:
                assert "prediction" in str(loaded)
    assert refused > 80


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    def disk_full(_):
        raise OSError("No space left on device")

    (tmp_path / "e.json").write_text("old")
    monkeypatch.setattr(os, "fsync", disk_full)
    with pytest.raises(OSError, match="No space"):
        demo().save(tmp_path / "e.json")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("e.json", "old")]


def test_saving_keeps_a_link_and_a_private_mode(tmp_path):
    (tmp_path / "private.json").touch(0o600)
    (tmp_path / "link.json").symlink_to("private.json")
    demo().save(tmp_path / "link.json")
    assert Explanation.load(tmp_path / "private.json").queries == 64
    assert (tmp_path / "private.json").stat().st_mode & 0o777 == 0o600


def test_a_bad_path_is_named(tmp_path):
    with pytest.raises(OSError, match="there is no folder"):
        demo().save(tmp_path / "missing" / "e.json")
    with pytest.raises(OSError, match="is a folder"):
        demo().save(tmp_path)

"""What the regions of an image are, and what a model is given when some are hidden."""

import numpy as np
import pytest
import torch
import transformers
from PIL import Image
from skimage.measure import label

import tiny_models as tiny
from mobius_explainer import MobiusExplainer
from mobius_models.image import attention

PICTURE = tiny.picture()


def brightness(images):
    return [np.asarray(image).mean() for image in images]


def as_tensor(image):
    return torch.from_numpy(np.atleast_3d(np.array(image))).permute(2, 0, 1) / 255


def channel_means():
    return torch.nn.Sequential(torch.nn.AdaptiveAvgPool2d(1), torch.nn.Flatten())


@pytest.mark.parametrize("make", [tiny.resnet, tiny.vit])
def test_hidden_regions_are_zero_after_normalisation(make):
    model, processor = make()
    f = MobiusExplainer(model, processor).oracle(PICTURE, features="grid")
    masks = np.random.default_rng(0).random((5, 49)) < np.array([[0], [0.3], [0.5], [0.8], [1]])
    stencils = torch.from_numpy(np.kron(masks.reshape(5, 1, 7, 7), np.ones((8, 8), bool)))
    with torch.no_grad():
        expected = model(processor(images=PICTURE, return_tensors="pt")["pixel_values"] * stencils).logits
    assert f.outputs(masks) == pytest.approx(expected.numpy(), abs=1e-5)
    assert f.positions - f.positions[0] == pytest.approx(np.indices((7, 7)).reshape(2, -1).T)
    unnormalised = processor(images=PICTURE, do_rescale=False, do_normalize=False)["pixel_values"][0]
    assert (f.layout.pixels == np.asarray(unnormalised).transpose(1, 2, 0)).all()


def test_a_folder_and_a_pipeline_agree(image_model_folder):
    pipeline = transformers.pipeline("image-classification", image_model_folder, device="cpu")
    top = pipeline(PICTURE)[0]
    for model in image_model_folder, pipeline, pipeline.model:
        f = MobiusExplainer(model, scale="probability").oracle(PICTURE)
        assert (f.target, f.prediction) == (top["label"], pytest.approx(top["score"], abs=1e-3))
        assert 14 <= f.n <= 26


def test_every_form_of_an_image_is_the_same(tmp_path):
    PICTURE.save(tmp_path / "picture.png")
    array, explainer = np.array(PICTURE), MobiusExplainer(*tiny.resnet())
    first = explainer.oracle(PICTURE)
    for form in [
        tmp_path / "picture.png",
        str(tmp_path / "picture.png"),
        PICTURE.convert("RGBA"),
        array,
        array.astype(int),
        array.astype(np.uint16) * 257,
        array.transpose(2, 0, 1),
        array / 255,
        as_tensor(PICTURE),
        as_tensor(PICTURE)[None].half(),
    ]:
        f = explainer.oracle(form)
        assert f.prediction == first.prediction
        assert (f.layout.regions == first.layout.regions).all()
    grey = PICTURE.convert("L")
    for form in grey, np.array(grey), Image.fromarray(np.array(grey).astype(np.uint16) * 257):
        assert explainer.oracle(form).prediction == explainer.oracle(grey.convert("RGB")).prediction


def test_a_phone_photo_is_upright_and_its_labels_follow_the_crop(tmp_path):
    labels = np.arange(12).reshape(4, 3).repeat(300, 0).repeat(300, 1)
    exif = Image.Exif()
    exif[0x0112] = 6
    upright = Image.fromarray((20 * labels).astype(np.uint8))
    upright.transpose(Image.Transpose.ROTATE_90).save(tmp_path / "photo.jpg", exif=exif)
    layout = MobiusExplainer(*tiny.resnet()).oracle(tmp_path / "photo.jpg", features=labels).layout
    assert layout.regions.shape == (56, 56)
    # Resampling blends the pixels on the borders.
    assert np.mean(np.abs(layout.pixels[..., 0] - 20 * layout.regions) < 10) > 0.9
    layout = MobiusExplainer(brightness).oracle(tmp_path / "photo.jpg", features=labels).layout
    assert layout.pixels.shape == (640, 480, 3)
    assert np.mean(np.abs(layout.pixels[..., 0] - 20 * layout.regions) < 10) > 0.98


@pytest.mark.parametrize(
    "arrange",
    [
        lambda a: a,
        lambda a: a[..., 10:50, 30:90],
        lambda a: a.flip(-1),
        lambda a: a.transpose(-1, -2),
    ],
)
def test_a_label_array_follows_any_transform_pixel_for_pixel(arrange):
    labels = np.random.default_rng(0).integers(-1, 9, (72, 96)) * 7
    explainer = MobiusExplainer(channel_means(), lambda image: arrange(as_tensor(image).flip(0) * 4 - 1))
    layout = explainer.oracle(PICTURE, features=labels).layout
    assert (layout.regions == arrange(torch.from_numpy(labels // 7 + 1)).numpy()).all()
    assert layout.pixels == pytest.approx(
        255 * arrange(as_tensor(PICTURE)).permute(1, 2, 0).numpy(), abs=1e-3
    )


def test_a_torch_module_with_its_transform_has_its_known_terms():
    halves = np.arange(96)[None].repeat(72, 0) // 48
    explainer = MobiusExplainer(channel_means(), as_tensor, labels=["red", "green", "blue"], scale="logit")
    spectrum = explainer(PICTURE, target="green", features=halves).spectrum
    green = np.array(PICTURE)[..., 1] / 255
    assert spectrum.shapley() == pytest.approx([green[:, :48].mean() / 2, green[:, 48:].mean() / 2], abs=1e-5)


@pytest.mark.parametrize(
    ("last", "expected"),
    [
        (torch.nn.Identity(), lambda z: tiny.log_odds(z, 0)),
        (torch.nn.Softmax(1), lambda z: tiny.log_odds(z, 0)),
        (torch.nn.LogSoftmax(1), lambda z: tiny.log_odds(z, 0)),
        (torch.nn.Sigmoid(), lambda z: z[0]),
    ],
)
def test_a_modules_last_layer_does_not_change_the_log_odds(last, expected):
    f = MobiusExplainer(channel_means().append(last), as_tensor).oracle(PICTURE, target=0, features="grid")
    assert f.prediction == pytest.approx(expected(np.array(PICTURE).mean((0, 1)) / 255), abs=1e-5)


def test_a_grey_or_self_normalising_transform_still_gives_a_picture():
    grey = MobiusExplainer(channel_means(), lambda image: as_tensor(image.convert("L")) * 2 - 1).oracle(
        PICTURE
    )
    assert (grey.layout.pixels == np.array(PICTURE.convert("L").convert("RGB"))).all()
    whitened = MobiusExplainer(channel_means(), lambda image: (t := as_tensor(image) - 0.5) / t.std())
    assert np.corrcoef(whitened.oracle(PICTURE).layout.pixels.ravel(), np.ravel(PICTURE))[0, 1] > 0.99


def test_a_callable_sees_the_mean_colour_in_hidden_regions():
    seen = []
    f = MobiusExplainer(lambda images: seen.extend(images) or brightness(images)).oracle(PICTURE, features=12)
    mask = np.arange(f.n) % 2 == 0
    f(mask[None])
    array = np.array(PICTURE)
    assert 9 <= f.n <= 15
    assert (np.array(seen[1]) == array).all()
    assert (
        np.array(seen[2]) == np.where(mask[f.layout.regions, None], array, array.mean((0, 1)).round())
    ).all()


def test_blur_keeps_colour_and_loses_detail():
    stripes = np.zeros((64, 64, 3), np.uint8)
    stripes[::2, :, 0] = 200
    seen = []
    module = channel_means()
    module.register_forward_pre_hook(lambda _, args: seen.append(args[0][0].permute(1, 2, 0).numpy() * 255))
    MobiusExplainer(module, as_tensor, hide="blur").oracle(stripes)
    MobiusExplainer(lambda images: seen.append(images[0]) or [0], hide="blur").oracle(stripes)
    assert [np.abs(np.array(nothing)[16:48] - [100, 0, 0]).max() < 3 for nothing in seen[::2]] == [True, True]


def test_attention_finds_planted_parts(monkeypatch):
    parts = np.zeros((14, 14), int)
    parts[3:9, 2:7], parts[8:12, 8:13] = 1, 2
    alike = torch.from_numpy(parts.reshape(-1, 1) == parts.ravel()).float()
    monkeypatch.setattr(attention, "_attention_maps", lambda *_: alike.reshape(14, 14, 1, 196))
    regions = MobiusExplainer(*tiny.vit()).oracle(PICTURE, features="attention").layout.regions
    truth = parts.repeat(4, 0).repeat(4, 1)
    purity = sum(np.bincount(truth[regions == region]).max() for region in np.unique(regions)) / truth.size
    assert purity > 0.98


def test_attention_comes_from_the_models_own_heads_or_a_named_model(image_model_folder, monkeypatch):
    monkeypatch.setattr(attention, "DEFAULT_MODEL", image_model_folder)
    square = PICTURE.resize((56, 56))
    own, named, default = (
        explainer.oracle(square, features="attention").layout.regions
        for explainer in (
            MobiusExplainer(*tiny.vit()),
            MobiusExplainer(brightness, attention_model=image_model_folder, device="cpu"),
            MobiusExplainer(channel_means(), as_tensor, device="cpu"),
        )
    )
    assert (own == named).all()
    assert (own == default).all()
    assert own.max() >= 10
    assert label(own + 1).max() < 1.2 * own.max()
    assert MobiusExplainer(*tiny.resnet()).oracle(square, features="attention").n >= 10


@pytest.mark.parametrize(
    ("x", "features", "cause"),
    [
        (np.zeros((5, 6, 7)), None, r"must be a PIL image.*got shape \(5, 6, 7\)"),
        (np.full((8, 8, 3), -1.5), None, "not yet normalised"),
        (np.full((8, 8, 3), np.nan), None, "not yet normalised"),
        (np.broadcast_to(np.uint8(0), (12_000, 12_000, 3)), None, "120,000,000 pixels"),
        (np.zeros((2, 900, 3)), None, "100 times"),
        (None, None, "must be a PIL image.*got None"),
        ("no such file.png", None, "cannot read the image 'no such file.png': No such file"),
        (__file__, None, "cannot read the image.*Give a PIL image"),
        (PICTURE, "words", "'superpixels', 'grid', 'attention'"),
        (PICTURE, np.zeros((96, 72), int), r"upright image's shape, \(72, 96\)"),
        (PICTURE, np.zeros((72, 96)), "integer label array"),
        (PICTURE, np.arange(72 * 96).reshape(72, 96), "1,024 regions"),
        (PICTURE, 10**6, "1,024 regions"),
    ],
)
def test_bad_images_and_regions_are_refused(x, features, cause):
    with pytest.raises((OSError, TypeError, ValueError), match=cause):
        MobiusExplainer(*tiny.resnet()).oracle(x, features=features)


@pytest.mark.parametrize("features", ["superpixels", "grid"])
@pytest.mark.parametrize("shape", [(1, 1, 3), (2, 5, 3), (40, 40, 3)])
def test_tiny_and_plain_images(shape, features):
    f = MobiusExplainer(brightness).oracle(np.full(shape, 7, np.uint8), features=features)
    assert f.prediction == 7
    assert np.unique(f.layout.regions).tolist() == list(range(f.n))


FLOATS = np.array(PICTURE) / 255


@pytest.mark.parametrize("hide", ["mean", "blur"])
@pytest.mark.parametrize(
    "x",
    [
        FLOATS,
        FLOATS[..., 0].astype(np.float32),
        (FLOATS * 4095).astype(np.uint16),
        (FLOATS - 0.5) / 0.2,
        np.dstack([FLOATS, FLOATS[..., :1] ** 2]),
        np.tile(FLOATS, 3).transpose(2, 0, 1),
        as_tensor(PICTURE)[None].bfloat16(),
        PICTURE.convert("L"),
        PICTURE.convert("RGBA"),
        Image.fromarray((FLOATS[..., 0] * 4095).astype(np.uint16)),
    ],
)
def test_a_function_gets_the_form_that_was_given(x, hide):
    def values(image):
        return np.asarray(image.double() if isinstance(image, torch.Tensor) else image, float)

    def form(image):
        return type(image), np.shape(image), getattr(image, "dtype", None)

    seen = []
    explainer = MobiusExplainer(lambda batch: seen.extend(batch) or [0.0] * len(batch), hide=hide)
    f = explainer.oracle(x, features="grid")
    f([np.arange(49) > 0])
    _, whole, masked = seen
    assert form(whole) == form(masked) == form(x)
    assert (values(whole) == values(x)).all()
    assert 0 < np.mean(values(masked) != values(x)) < 0.025
    assert f.layout.pixels.shape == (72, 96, 3)
    assert f.layout.pixels.max() > 200


@pytest.mark.parametrize("x", [FLOATS, np.linspace(0, 1, 3 * 32 * 32).reshape(32, 32, 3)])
def test_a_mean_of_pixels_is_no_probability(x):
    explanation = MobiusExplainer(lambda batch: np.array(batch).mean((1, 2, 3)))(x, features=4)
    assert (explanation.scale, explanation.prediction) == ("raw", pytest.approx(x.mean()))


def test_twelve_bits_are_not_dark_to_a_model():
    explainer = MobiusExplainer(*tiny.resnet())
    assert (
        explainer.oracle(np.array(PICTURE).astype(np.uint16) << 4).prediction
        == explainer.oracle(PICTURE).prediction
    )

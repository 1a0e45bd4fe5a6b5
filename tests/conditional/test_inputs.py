import numpy as np
import pytest
from PIL import Image

import seqprob as sp
from seqprob.data.inputs import input_keys, input_kind, open_image

GREY = np.array([[0, 51, 102], [153, 204, 255]], dtype=np.uint8)


@pytest.mark.parametrize(
    "source",
    [
        GREY,
        GREY[..., None],
        GREY / 255,
        GREY.astype(float),
        GREY.astype(np.uint16) * 257,
        GREY.tolist(),
        np.dstack([GREY] * 3),
        np.dstack([GREY] * 3 + [np.full_like(GREY, 255)]),
        Image.fromarray(GREY),
        Image.fromarray(GREY).convert("P"),
        Image.fromarray(GREY).convert("CMYK"),
        Image.fromarray(GREY.astype(np.uint16) * 257),
    ],
)
def test_every_form_of_a_picture_opens_the_same(source):
    np.testing.assert_array_equal(open_image(source), np.dstack([GREY] * 3))


@pytest.mark.parametrize("mode", ["RGBA", "LA"])
def test_transparency_is_laid_on_white(mode, tmp_path):
    Image.new(mode, (2, 2)).save(tmp_path / "clear.png")
    assert np.asarray(open_image(tmp_path / "clear.png")).min() == 255


def test_exif_rotation_is_undone(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6  # to be turned a quarter clockwise
    Image.fromarray(np.rot90(GREY)).save(path := tmp_path / "turned.png", exif=exif)
    with Image.open(path) as opened:
        for source in (path, str(path), opened):
            np.testing.assert_array_equal(np.asarray(open_image(source))[..., 0], GREY)


@pytest.mark.parametrize("kept", [None, 0, 20, 700])
def test_a_missing_or_broken_file_is_named(kept, tmp_path):
    path = tmp_path / "holiday.jpg"
    if kept is not None:
        Image.effect_noise((64, 64), 50).save(path)
        path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(sp.SeqprobError, match=r"holiday\.jpg"):
        open_image(path)


@pytest.mark.parametrize(
    "pixels", [np.zeros((3, 8, 8)), np.zeros(5), -np.ones((2, 2)), np.full((2, 2), np.nan)]
)
def test_an_array_that_is_no_picture_is_refused(pixels):
    with pytest.raises(sp.SeqprobError, match=r"shape|pixels"):
        open_image(pixels)


def test_kinds():
    picture = Image.fromarray(GREY)
    examples = {
        "symbols": ["word", 3, ["a", "b"], [1, 2], [], np.arange(3)],
        "numbers": [np.zeros(3), np.zeros((4, 3)), [0.5, 1.0], [[1, 2], [3, 4]]],
        "image": ["a.JPG", picture, np.zeros((8, 8, 3))],
        "video": [[picture], ["a.png", "b.png"], np.zeros((2, 8, 8, 3)), np.zeros((2, 8, 8))],
    }
    for kind, values in examples.items():
        assert {input_kind(value) for value in values} == {kind}


def test_pictures_that_differ_only_in_palette_are_different_inputs():
    red, blue = (Image.new("P", (2, 2), colour) for colour in ((255, 0, 0), (0, 0, 255)))
    assert input_keys([red, blue, red.copy()]).tolist() == [0, 1, 0]

import datetime

import numpy as np
import pytest
from dateutil import parser

import seqprob as sp
from seqprob.data.datasets.generated import COLOURS, MOVES, STRIDE
from seqprob.data.inputs import input_keys


def centre(picture):
    """The (x, y) of whatever is not white."""
    return np.argwhere((np.asarray(picture) < 255).any(axis=2)).mean(axis=0)[::-1]


def test_names_are_the_distinct_census_names():
    names = list(sp.datasets.names())
    assert len(set(names)) == len(names) == 5163
    assert {"mary", "james", "zulma"} <= set(names)
    assert all(name.isalpha() and name.islower() for name in names)


def test_another_parser_agrees_with_the_dates():
    corpus = sp.datasets.dates(200)
    for written, iso in zip(corpus.given, corpus, strict=True):
        assert parser.parse(written, dayfirst="." in written).date() == datetime.date.fromisoformat(iso)


def test_captions_describe_their_pictures():
    corpus = sp.datasets.shapes(50)
    for picture, caption in zip(corpus.given, corpus, strict=True):
        _, _, colour, *_, row, column = caption.split()
        x, y = centre(picture)
        assert picture.getpixel((round(x), round(y))) == COLOURS[colour]
        assert (row == "top", column == "left") == (y < 16, x < 16)


@pytest.mark.parametrize("labels", ["clip", "frame"])
def test_labels_name_the_moves_between_frames(labels):
    corpus = sp.datasets.clips(50, labels=labels)
    for clip, label in zip(corpus.given, corpus, strict=True):
        moves = [label] * (len(clip) - 1) if labels == "clip" else label[1:]
        steps = np.diff([centre(frame) for frame in clip], axis=0)
        np.testing.assert_allclose(steps, STRIDE * np.array([MOVES[move] for move in moves]), atol=1e-9)


@pytest.mark.parametrize("make", [sp.datasets.dates, sp.datasets.shapes, sp.datasets.clips])
def test_the_seed_fixes_the_data(make):
    first, again, other = (input_keys([make(5, seed=seed).given for seed in (0, 0, 1)])).tolist()
    assert first == again != other
    with pytest.raises(sp.SeqprobError, match="n must be"):
        make(0)

"""Each shape learns its generated problem, leans on its input, and obeys the laws of a distribution."""

from functools import cache, partial

import numpy as np
import pytest

import seqprob as sp
from seqprob.testing import check_distribution


def reversals(n=600, *, seed=0):
    rng = np.random.default_rng(seed)
    words = ["".join(rng.choice(list("abcd"), rng.integers(4))) for _ in range(n)]
    return sp.Corpus([word[::-1] for word in words], given=words)


QUICK = {"learning_rate": 0.015, "dropout": 0, "early_stopping": False}
GENTLE = {"learning_rate": 0.005}
PROBLEMS = {
    "context": (sp.EncoderDecoder("context", width=32, epochs=8, **QUICK), reversals),
    "attention": (sp.EncoderDecoder("attention", width=64, epochs=3, **QUICK), sp.datasets.dates),
    "transformer": (sp.EncoderDecoder("transformer", width=32, layers=1, epochs=20, **QUICK), reversals),
    "first input": (sp.Captioner("input", width=64, epochs=20, **QUICK | GENTLE), sp.datasets.shapes),
    "initial state": (sp.Captioner("state", width=64, epochs=20, **QUICK | GENTLE), sp.datasets.shapes),
    "classifier": (sp.Classifier(width=48, epochs=8, **QUICK), sp.datasets.clips),
    "tagger": (sp.Tagger(width=48, epochs=8, **QUICK), partial(sp.datasets.clips, labels="frame")),
}
every_problem = pytest.mark.parametrize("name", PROBLEMS)


@cache
def solved(name):
    model, make = PROBLEMS[name]
    return model.fit(make()), make(60, seed=1)


def accuracy(fitted, outputs, given):
    return np.mean([a == b for a, b in zip(fitted.greedy(given=given), outputs, strict=True)])


def shuffled(test):
    """Other inputs for the same outputs, of the same length where the number of tags depends on it."""
    lengths = test.lengths if not test.end else np.zeros(len(test))
    order = np.arange(len(test))
    for length in set(lengths):
        order[lengths == length] = np.roll(order[lengths == length], 1)
    return [test.given[row] for row in order]


@every_problem
def test_it_learns_and_shuffled_inputs_ruin_it(name):
    fitted, test = solved(name)
    assert accuracy(fitted, test, test.given) > 0.8
    assert accuracy(fitted, test, shuffled(test)) < 0.4
    assert fitted.log_prob(test, given=shuffled(test)).mean() < fitted.log_prob(test).mean() - 2


@every_problem
def test_padding_changes_no_score(name):
    fitted, test = solved(name)
    alone = [fitted.log_prob(test[row : row + 1])[0] for row in range(12)]
    np.testing.assert_allclose(fitted.log_prob(test)[:12], alone, atol=1e-4)


@every_problem
def test_the_laws_hold(name):
    fitted, test = solved(name)
    check_distribution(fitted, given=test.given[:3], length=5)


def tinted_noise(n, seed):
    """Pictures that are mostly noise, as photographs are. Their tint decides one word in eleven."""
    rng = np.random.default_rng(seed)
    tints = rng.integers(3, size=n)
    pixels = rng.integers(200, size=(n, 16, 16, 3)) + 25 * np.eye(3, dtype=int)[tints, None, None]
    words = np.minimum(rng.zipf(1.3, size=(n, 10)), 200).astype(str).tolist()
    captions = [[*row[:6], "rgb"[tint], *row[6:]] for row, tint in zip(words, tints, strict=True)]
    return captions, list(pixels.astype(np.uint8))


@pytest.mark.filterwarnings("ignore:Symbols that are not in the vocabulary")
def test_a_picture_that_says_little_is_still_used():
    captions, pictures = tinted_noise(800, seed=0)
    fitted = sp.Captioner(width=64, epochs=5).fit(sp.Corpus(captions, given=pictures))
    captions, pictures = tinted_noise(200, seed=9)
    own, others = (sp.Corpus(captions, given=given) for given in (pictures, pictures[::-1]))
    assert fitted.log_prob(own).mean() - fitted.log_prob(others).mean() > np.log(3)


def test_a_clip_played_backwards_moves_the_other_way():
    fitted, test = solved("classifier")
    opposite = {"left": "right", "right": "left", "up": "down", "down": "up"}
    assert accuracy(fitted, map(opposite.get, test), [clip[::-1] for clip in test.given]) > 0.8


def test_a_video_may_be_a_list_of_files(tmp_path):
    fitted, test = solved("classifier")
    from PIL import Image

    paths = [tmp_path / f"{step}.png" for step in range(len(test.given[0]))]
    for frame, path in zip(test.given[0], paths, strict=True):
        Image.fromarray(frame).save(path)
    scores = fitted.log_prob([test[0]] * 3, given=[test.given[0], paths, list(map(str, paths))])
    np.testing.assert_allclose(scores, scores[0], atol=1e-5)


def test_pictures_of_another_size_and_mode_get_the_same_captions():
    fitted, test = solved("initial state")
    assert accuracy(fitted, test, [picture.resize((96, 64)).convert("RGBA") for picture in test.given]) > 0.6

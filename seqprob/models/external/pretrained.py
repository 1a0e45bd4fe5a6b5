"""A causal language model from the Hugging Face Hub or a folder, as an entry of a study."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any, Self

from seqprob.data.corpus import Corpus
from seqprob.data.vocabulary import Vocabulary
from seqprob.models.external.scoring import ScoringDistribution, ScoringModel, onto_symbols, strings_of
from seqprob.models.neural.settings import check_device
from seqprob.utils.arrays import Floats, row_totals
from seqprob.utils.digest import NoDigest, contents, folder_stamp
from seqprob.utils.errors import SeqprobError
from seqprob.utils.validation import check_int

if TYPE_CHECKING:
    from seqprob.models.external.language_model import CausalModel

LONGEST_WINDOW = 2048  # unless one is asked for: a longer one's logits take gigabytes


@dataclass(frozen=True)
class Pretrained(ScoringModel):
    """A causal language model that was trained elsewhere, as an entry that only scores.

    It learns nothing from your data, and needs the extra `pretrained`. A string is scored after the tokens
    that its tokeniser begins a text with (or else the model's start token) and, if sequences end, with its
    end-of-text token. Only the tokeniser's own tokenisation of the string is counted, so the result is a
    lower bound on its probability.

    Args:
        name: The model's name on the Hugging Face Hub, or a folder to which `save_pretrained` wrote the
            model and its tokeniser. No code from either is run.
        window: The most tokens that are read at once. On longer text the window moves on by half its
            length. None uses the model's own limit, up to 2,048.
        device: Where to score: `"cpu"`, `"cuda"`, one GPU such as `"cuda:1"`, or `"auto"` for a GPU if one
            works.

    Examples:
        >>> import seqprob as sp
        >>> model = sp.Pretrained("distilbert/distilgpt2", window=256)
        >>> print(model)
        Pretrained(name='distilbert/distilgpt2', window=256)

        The model is downloaded when it is first fitted:

        >>> score = model.fit(["a sentence"]).log_prob("the cat sat")  # doctest: +SKIP
    """

    name: str | os.PathLike[str]
    _: KW_ONLY
    window: int | None = None
    device: str = "auto"

    libraries = ("torch",)

    def __post_init__(self) -> None:
        if not (isinstance(self.name, str | os.PathLike) and os.fspath(self.name)):
            raise SeqprobError(
                f"Pretrained takes a name such as 'distilbert/distilgpt2', or a folder, not "
                f"{self.name!r:.60}. Write your own model and its tokeniser to one with save_pretrained."
            )
        object.__setattr__(self, "name", os.path.expanduser(self.name))
        check_int("window", self.window, optional=True)
        check_device(self.device)

    def prepare(
        self, train: Corpus, valid: Corpus | None, vocabulary: Vocabulary, seed: int
    ) -> PretrainedDistribution:
        strings_of(train[:1], "Pretrained")
        name = os.path.abspath(self.name) if os.path.isdir(self.name) else str(self.name)
        model = _loaded(name, self.device)
        if self.window and model.limit and self.window > model.limit:
            raise SeqprobError(f"{self.name} reads at most {model.limit:,} tokens, not window={self.window}.")
        window = self.window or min(model.limit or LONGEST_WINDOW, LONGEST_WINDOW)
        return PretrainedDistribution(vocabulary, name, int(window), model.parameters, self.device)


@dataclass(frozen=True, eq=False)
class PretrainedDistribution(ScoringDistribution):
    """What `Pretrained` fits. It holds and saves the model's name, and loads the weights when it scores."""

    vocabulary: Vocabulary
    name: str
    window: int
    size: int
    device: str = "auto"

    caveat = (
        "It was trained elsewhere, and seqprob cannot vouch that it never saw the test data; if it did, its "
        "scores are too good. One tokenisation of each string is counted, which gives a lower bound on its "
        "probability."
    )

    def score_sequences(self, corpus: Corpus, finished: bool) -> Floats:
        model = _loaded(self.name, self.device)
        scores, offsets = model.score(strings_of(corpus, "Pretrained"), finished, self.window)
        return row_totals(scores, offsets)

    def score_symbols(self, corpus: Corpus) -> Floats | None:
        model, strings = _loaded(self.name, self.device), strings_of(corpus, "Pretrained")
        if (stops := model.stops(strings)) is None:
            return None
        scores, offsets = model.score(strings, False, self.window)
        return onto_symbols(corpus, offsets, stops, scores)

    @property
    def parameters(self) -> int:
        return self.size

    def to_arrays(self) -> dict[str, Any]:
        return {"name": self.name, "window": self.window, "parameters": self.size}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Any], vocabulary: Vocabulary) -> Self:
        check_int("window", arrays["window"])
        check_int("parameters", arrays["parameters"])
        return cls(vocabulary, str(Pretrained(arrays["name"]).name), arrays["window"], arrays["parameters"])


def _loaded(name: str, device: str) -> CausalModel:
    from seqprob.models.external.language_model import load_language_model

    return load_language_model(name, device, folder_stamp(name))


@contents.register
def _contents(model: Pretrained) -> list[Any]:
    if not os.path.isdir(model.name):
        raise NoDigest("A name on the Hub may come to stand for other weights.")
    return [model.name, model.window, model.device, folder_stamp(model.name)]

"""Fit a row's settings again, to all of a study's data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from seqprob.compare.job import import_libraries
from seqprob.compare.rows import Row
from seqprob.data.corpus import Corpus
from seqprob.data.vocabulary import Vocabulary
from seqprob.model import Contender, Model
from seqprob.models.combining import Mixture, Search
from seqprob.utils.errors import SeqprobError
from seqprob.utils.runtime import limit_threads


@dataclass(frozen=True, eq=False)
class Refitter:
    models: Mapping[str, Contender]  # of each finished row, as `with_chosen_settings` gives them
    parts: Sequence[Corpus]  # the data, and the validation and test data if they were given
    vocabulary: Vocabulary | None  # the user's
    min_count: float
    end: bool
    seed: int
    threads: int

    def fit(self, name: str) -> Any:
        if not isinstance(model := self.models[name], Model):
            raise SeqprobError(f"{name} entered the study already fitted, so it has no settings to refit.")
        data = Corpus.join(self.parts)
        data = data.replaced(design=None) if len(self.parts) > 1 else data
        vocabulary = self.vocabulary or Vocabulary.from_corpus(data, min_count=self.min_count, end=self.end)
        import_libraries(model)
        with limit_threads(self.threads):
            return model.fit(data, vocabulary=vocabulary, seed=self.seed)


def with_chosen_settings(row: Row, rows: Sequence[Row]) -> Contender:
    """The row's model with the study's choices made: a search's winner, or the blend's members."""
    if row.members:
        return Mixture([with_chosen_settings(other, rows) for other in rows if other.name in row.members])
    assert row.model is not None
    return _winner(row.model, row.fitted.details.settings)


def _winner(model: Contender, settings: str) -> Contender:
    candidates = model.candidates if isinstance(model, Search) else ()
    return next((each for each in candidates if str(each) == settings), model)

"""The shape of an encoder."""

from dataclasses import dataclass

from seqprob.base.validation import check_choice, check_flag, check_int, check_number
from seqprob.models.neural.architecture import GATES


@dataclass(frozen=True)
class EncoderShape:
    """The sizes of an encoder. It is saved with the weights."""

    kind: str | None  # a recurrent cell, "transformer", or None for an input of a single step
    width: int  # of its output at each step: both directions of an RNN together
    embedding: int
    layers: int = 1
    heads: int = 1
    dropout: float = 0.0
    pooled: bool = False  # sum the input up by the mean and maximum over its steps, not by the last state

    def __post_init__(self) -> None:
        check_choice("The encoder's kind", self.kind, (*GATES, "transformer", None))
        for name in ("width", "embedding", "layers", "heads"):
            check_int(name, getattr(self, name))
        check_number("dropout", self.dropout, at_least=0, below=1)
        check_flag("pooled", self.pooled)

"""The shape of an encoder."""

from dataclasses import dataclass

from seqprob.models.neural.architecture import GATES
from seqprob.utils.validation import check_choice, check_flag, check_int, check_number


@dataclass(frozen=True)
class EncoderShape:
    """The sizes of an encoder. It is saved with the weights.

    Attributes:
        kind: A recurrent cell, `"transformer"`, or None for an input of a single step.
        width: The size of its output at each step, counting both directions of an RNN.
        embedding: The size of each input step's vector.
        layers: The number of layers.
        heads: The number of attention heads in a Transformer.
        dropout: The dropout rate.
        pooled: Whether an input is summarised by the mean and maximum of its states, instead of the last.
    """

    kind: str | None
    width: int
    embedding: int
    layers: int = 1
    heads: int = 1
    dropout: float = 0.0
    pooled: bool = False

    def __post_init__(self) -> None:
        check_choice("The encoder's kind", self.kind, (*GATES, "transformer", None))
        for name in ("width", "embedding", "layers", "heads"):
            check_int(name, getattr(self, name))
        check_number("dropout", self.dropout, at_least=0, below=1)
        check_flag("pooled", self.pooled)

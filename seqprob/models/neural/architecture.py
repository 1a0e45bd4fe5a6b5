"""What to build and how long to train it, with every size decided."""

from dataclasses import dataclass

from seqprob.base.errors import SeqprobError
from seqprob.base.validation import check_choice, check_flag, check_int, check_number

GATES = {"lstm": 4, "gru": 3, "vanilla": 1}
CONDITIONS = ("context", "initial", "first_input", "memory", "aligned")
LARGE_VOCABULARY = 500  # from here on the output layer is most of a decoder, and is tied to the embedding


@dataclass(frozen=True)
class Architecture:
    """The shape of a decoder. It is saved with the weights."""

    kind: str  # a recurrent cell, or "transformer"
    width: int
    layers: int = 1
    embedding: int = 0  # an RNN's input size, 0 for one-hot; a Transformer's is its width
    heads: int = 1
    window: int = 256  # how far back gradients flow in an RNN, and each layer of a Transformer looks
    tied: bool = False  # the embedding is the output layer too
    dropout: float = 0.0  # of each layer's output
    input_dropout: float = 0.0  # of single numbers in the embedded input
    symbol_dropout: float = 0.0  # of whole input symbols
    # The widths of the parts of `Conditioning` that an encoder supplies; 0 where it supplies none.
    context: int = 0
    initial: int = 0
    first_input: int = 0
    memory: int = 0
    aligned: int = 0
    covariates: int = 0  # the columns that they are coded in
    terms: bool = False  # whether it is told what `LogLinear`'s terms know of each prefix
    steps: int = 0  # of a panel, whose positions are then among those terms

    def __post_init__(self) -> None:
        check_choice("kind", self.kind, (*GATES, "transformer"))
        for name in ("width", "layers", "heads", "window"):
            check_int(name, getattr(self, name))
        for name in ("embedding", "covariates", "steps", *CONDITIONS):
            check_int(name, getattr(self, name), 0)
        for name in ("dropout", "input_dropout", "symbol_dropout"):
            check_number(name, getattr(self, name), at_least=0, below=1)
        check_flag("tied", self.tied)
        check_flag("terms", self.terms)
        if self.kind == "transformer":
            check_heads(self.width, self.heads)
        elif self.tied and not self.embedding:
            raise SeqprobError("One-hot input has no embedding to tie the output to; set an embedding size.")

    @property
    def conditioned(self) -> bool:
        return any(getattr(self, name) for name in CONDITIONS)

    @property
    def input_width(self) -> int:
        """The size of a symbol's embedding; 0 for one-hot."""
        return self.width if self.kind == "transformer" else self.embedding

    def size(self, outcomes: int) -> int:
        """Roughly how many parameters the decoder has, without building it."""
        width, layers, embedding = int(self.width), int(self.layers), int(self.input_width)
        ends = outcomes * (embedding + (0 if self.tied else width))
        if self.kind == "transformer":
            return ends + 12 * layers * width**2
        return ends + GATES[self.kind] * width * ((embedding or outcomes) + (2 * layers - 1) * width)


@dataclass(frozen=True)
class Schedule:
    """The optimiser's settings."""

    epochs: float
    batch_size: int
    learning_rate: float
    weight_decay: float = 0.0
    rivals: int = 0  # if set, the loss weighs each target against this many outcomes only
    muon: bool = False  # whether the network's hidden matrices step by Muon, and not by AdamW


def check_heads(width: int, heads: int) -> None:
    if width % heads or width // heads < 2:
        raise SeqprobError(
            f"width={width} cannot be shared among heads={heads}: "
            "choose a width that is a multiple of heads, and at least twice as large."
        )

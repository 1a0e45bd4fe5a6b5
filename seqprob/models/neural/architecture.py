"""What to build and how long to train it, with every size decided."""

from dataclasses import dataclass

from seqprob.utils.errors import SeqprobError
from seqprob.utils.validation import check_choice, check_flag, check_int, check_number

GATES = {"lstm": 4, "gru": 3, "vanilla": 1}  # blocks of weights in each kind of recurrent cell
CONDITIONS = ("context", "initial", "first_input", "memory", "aligned")
LARGE_VOCABULARY = 500  # with this many outcomes the output layer is most of a decoder, so it is tied


@dataclass(frozen=True)
class Architecture:
    """The shape of a decoder. It is saved with the weights.

    `context`, `initial`, `first_input`, `memory` and `aligned` are the widths of the parts of `Conditioning`
    that an encoder supplies, and 0 where it supplies none.

    Attributes:
        kind: A recurrent cell, or `"transformer"`.
        width: The number of units in each layer.
        layers: The number of layers.
        embedding: The size of an RNN's input vectors, or 0 for one-hot input. A Transformer uses its width.
        heads: The number of attention heads in a Transformer.
        window: How many steps gradients flow back in an RNN, or each layer of a Transformer attends to.
        tied: Whether the output layer shares its weights with the embedding.
        dropout: The dropout rate of each layer's output.
        input_dropout: The dropout rate of single numbers in the embedded input.
        symbol_dropout: The dropout rate of whole input symbols.
        covariates: The number of columns that the covariates are coded in.
        terms: Whether the features of `LogLinear`'s terms are further inputs.
        steps: The length of a panel, whose positions are then among those features; otherwise 0.
    """

    kind: str
    width: int
    layers: int = 1
    embedding: int = 0
    heads: int = 1
    window: int = 256
    tied: bool = False
    dropout: float = 0.0
    input_dropout: float = 0.0
    symbol_dropout: float = 0.0
    context: int = 0
    initial: int = 0
    first_input: int = 0
    memory: int = 0
    aligned: int = 0
    covariates: int = 0
    terms: bool = False
    steps: int = 0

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
        input_and_output = outcomes * (embedding + (0 if self.tied else width))
        if self.kind == "transformer":
            return input_and_output + 12 * layers * width**2
        return input_and_output + GATES[self.kind] * width * (
            (embedding or outcomes) + (2 * layers - 1) * width
        )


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


@dataclass(frozen=True)
class Schedule:
    """The optimiser's settings."""

    epochs: float
    batch_size: int
    learning_rate: float
    weight_decay: float = 0.0
    negative_samples: int = 0  # the number of negative samples in a sampled softmax; 0 for the full softmax
    muon: bool = False  # whether the network's hidden matrices are trained by Muon instead of AdamW


def check_heads(width: int, heads: int) -> None:
    if width % heads or width // heads < 2:
        raise SeqprobError(
            f"width={width} cannot be shared among heads={heads}: "
            "choose a width that is a multiple of heads, and at least twice as large."
        )

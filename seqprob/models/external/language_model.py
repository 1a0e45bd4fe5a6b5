"""Load a causal language model and its tokeniser with transformers, and score strings."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import chain, takewhile
from typing import Any

import numpy as np
import torch
from torch import Tensor

from seqprob.models.neural.scoring import score_in_windows
from seqprob.utils.arrays import Floats, Ints, offsets_of
from seqprob.utils.errors import SeqprobError, warn
from seqprob.utils.runtime import choose_device, seeded_torch

MOST_LOGITS = 2**25  # in one pass, unless a single window has more
MOST_TOKENS = 4096
CONTEXT_NAMES = ("max_position_embeddings", "max_seq_len", "max_target_positions")  # most; MPT; Whisper


@dataclass(frozen=True)
class CausalModel:
    name: str
    tokeniser: Any
    network: Any

    @cached_property
    def limit(self) -> int | None:
        """The most tokens that it reads at once, if it has a limit."""
        config = self.network.config.get_text_config()
        limit = next(filter(None, (getattr(config, name, None) for name in CONTEXT_NAMES)), 0)
        if limit <= 0:
            return None
        for name, layer in self.network.named_modules():
            if name.endswith("position_embeddings") and getattr(layer, "padding_idx", None) is not None:
                # RoBERTa's positions begin after its padding id, and ProphetNet also reads the next one.
                return limit - layer.padding_idx - 1 - (config.model_type == "prophetnet")
        return limit

    @cached_property
    def prefix(self) -> list[int]:
        """What the tokeniser puts before a text, which need not be its BOS; failing that, the BOS or EOS."""
        # A text from its own vocabulary, since one with no tokens would leave the prefix and suffix joined.
        ids = sorted(self.tokeniser.get_vocab().values())[:1000]
        text = self.tokeniser.decode(ids, skip_special_tokens=True)
        marked = self.tokeniser(text, return_special_tokens_mask=True, verbose=False)
        added = len(list(takewhile(bool, marked["special_tokens_mask"])))
        return marked["input_ids"][:added] or [self._special("bos", "eos")]

    @property
    def parameters(self) -> int:
        return self.network.num_parameters()

    def score(self, strings: list[str], finished: bool, window: int) -> tuple[Floats, Ints]:
        """Each token's log-probability, rows end to end, and the rows' offsets."""
        rows = self._tokenised(strings)["input_ids"]
        self._warn_if_lossy(strings, rows)
        (start, *rest), end = self.prefix, [self._special("eos")] if finished else []
        targets = [[*rest, *row, *end] for row in rows]
        previous = np.fromiter(chain.from_iterable([start, *row][:-1] for row in targets), np.int64)
        offsets = offsets_of(np.array([len(row) for row in targets]))
        flat = np.fromiter(chain.from_iterable(targets), np.int64)
        pass_tokens = min(MOST_TOKENS, MOST_LOGITS // len(self.tokeniser))
        window = min(window, self.limit or window)  # a saved model may name a longer one
        scores = score_in_windows(self.logits, previous, flat, offsets, window, pass_tokens)
        given = offsets[:-1, None] + np.arange(len(rest))  # the rest of the prefix is read, but not scored
        return np.delete(scores, given.ravel()), offsets - len(rest) * np.arange(len(offsets))

    def stops(self, strings: list[str]) -> Ints | None:
        """Where each token ends in its string, if the tokeniser can tell."""
        if not self.tokeniser.is_fast:
            return None
        spans = self._tokenised(strings, return_offsets_mapping=True)["offset_mapping"]
        return np.fromiter((stop for row in spans for _, stop in row), np.int64)

    def logits(self, previous: Ints) -> Tensor:
        ids = torch.tensor(previous, device=self.network.device)
        return self.network(input_ids=ids, attention_mask=torch.ones_like(ids), use_cache=False).logits

    def _tokenised(self, strings: list[str], **options: Any) -> Any:
        # Text that looks like a special token stays text. Long text needs no warning: the window slides.
        return self.tokeniser(
            strings, add_special_tokens=False, split_special_tokens=True, verbose=False, **options
        )

    def _special(self, *kinds: str) -> int:
        """The id of the first of these kinds of token that the tokeniser or the model names."""
        owners = self.tokeniser, self.network.config.get_text_config()
        for found in (getattr(owner, f"{kind}_token_id", None) for kind in kinds for owner in owners):
            if isinstance(found, int) and found < len(self.tokeniser):
                return found
        raise SeqprobError(
            f"{self.name} has no {kinds[0]}_token, so the {'start' if 'bos' in kinds else 'end'} of a string "
            "cannot be marked. Set one in its tokeniser, and save that to the folder again."
        )

    def _warn_if_lossy(self, strings: list[str], rows: list[list[int]]) -> None:
        """Strings that share their tokens would each be given the probability of them all."""
        for string, row in zip(strings, rows, strict=True):
            back = self.tokeniser.decode(row, clean_up_tokenization_spaces=False)
            if string not in (back, "".join(self.tokeniser.convert_ids_to_tokens(row))):
                differing = (i for i, character in enumerate(string) if back[i : i + 1] != character)
                at = max(0, next(differing, len(string)) - 15)
                warn(
                    f"The tokeniser of {self.name} loses some of the text: {string[at : at + 40]!r} comes "
                    f"back as {back[at : at + 40]!r}. What it loses is not scored, so the model's "
                    "probabilities may sum to more than one, and its scores be too good."
                )
                return


@lru_cache(maxsize=1)
def load_language_model(name: str, device: str, stamp: object) -> CausalModel:
    """`stamp` only tells the cache that a folder has changed."""
    try:
        from transformers import AutoModelForCausalLM, AutoTokenizer
    except ImportError as error:
        raise SeqprobError(
            "Pretrained needs the transformers package: in seqprob's clone, run pip install '.[pretrained]'."
        ) from error
    place = choose_device(device)
    try:
        with seeded_torch(0):  # layers that a checkpoint lacks are drawn from the global generator
            loaded: Any = AutoModelForCausalLM.from_pretrained(
                name, trust_remote_code=False, dtype=torch.float32, output_loading_info=True
            )
        tokeniser = AutoTokenizer.from_pretrained(name, trust_remote_code=False)
    except Exception as error:  # transformers, safetensors and the Hub's client raise a dozen kinds
        raise SeqprobError(
            f"Cannot load the language model {name!r}. Name a folder, or a causal model on the Hugging Face "
            f"Hub such as 'distilbert/distilgpt2'. The cause: {error!s:.400}"
        ) from error
    network, found = loaded
    if missing := sorted(found["missing_keys"]):
        raise SeqprobError(f"{name} is not a complete language model: it has no weights for {missing[0]}.")
    if len(tokeniser) <= len(tokeniser.all_special_ids):
        raise SeqprobError(f"{name} has no tokeniser. Write it there with its save_pretrained.")
    if len(tokeniser) > network.get_input_embeddings().num_embeddings:
        raise SeqprobError(f"The tokeniser of {name} has more tokens than its model; save the two together.")
    model = CausalModel(name, tokeniser, network.to(place).eval().requires_grad_(False))
    # In a causal model, the first step's logits do not depend on the later tokens.
    first, second = (model.logits(np.array([[1, last, last]]))[0, 0] for last in (0, 2))
    if (first - second).std() > 1e-4 * first.std():
        raise SeqprobError(
            f"{name} is not causal: it looks at later tokens, as masked models such as BERT do, so its "
            "scores are not probabilities. Use a model such as 'distilbert/distilgpt2'."
        )
    return model

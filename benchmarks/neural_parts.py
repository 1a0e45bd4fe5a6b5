"""Does each hand-written part of the networks pay? The time with torch's own, over the time with ours.

A training case times whole steps of a real fit. Each batch is trained on twice, once in each way.
"""

import argparse
import functools
import time
import warnings
from contextlib import nullcontext, suppress
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch
from neural import text_of
from torch import nn
from torch.nn import functional

import seqprob as sp
from seqprob.models.conditional.encoder import BidirectionalRNN
from seqprob.models.neural import scoring, transformer
from seqprob.models.neural.layers import Dropout
from seqprob.models.neural.loss import CrossEntropy
from seqprob.models.neural.optimiser import Learner, Muon

WARM_UP = 2  # steps that are not timed


def torch_dropout(self, x):
    return functional.dropout(x, self.rate, self.training)


def torch_loss(logits, targets):
    return functional.cross_entropy(logits.float(), targets, reduction="none")


@functools.cache
def _torch_muon(own):
    (group,) = own.param_groups
    return torch.optim.Muon(
        group["params"], weight_decay=group["weight_decay"], adjust_lr_fn="match_rms_adamw"
    )


def torch_muon_step(self):
    peer = _torch_muon(self)
    peer.param_groups[0]["lr"] = self.param_groups[0]["lr"]
    peer.step()


@functools.cache
def _torch_lstm(own):
    """torch's bidirectional LSTM, with the very parameters of a one-layer `BidirectionalRNN`."""
    (forwards,), (backwards,) = own.forwards, own.backwards
    peer = nn.LSTM(forwards.input_size, forwards.hidden_size, batch_first=True, bidirectional=True)
    for name, parameter in forwards.named_parameters():
        setattr(peer, name, parameter)
        setattr(peer, f"{name}_reverse", backwards.get_parameter(name))
    return peer


def torch_packed(self, x, mask):
    packed = nn.utils.rnn.pack_padded_sequence(x, mask.sum(1), batch_first=True, enforce_sorted=False)
    states, _ = nn.utils.rnn.pad_packed_sequence(_torch_lstm(self)(packed)[0], batch_first=True)
    return self.dropout(self.norm(states))


PEERS = {
    "dropout": patch.object(Dropout, "forward", torch_dropout),
    "loss": patch.object(CrossEntropy, "apply", torch_loss),
    "muon": patch.object(Muon, "step", torch_muon_step),
    "attention": patch.object(transformer, "MOST_UNFUSED", 0),
    "bidirectional": patch.object(BidirectionalRNN, "forward", torch_packed),
    "lanes": patch.object(scoring, "SHORTEST_LANE", 10**9),
}


class Enough(Exception):
    pass


def paired_seconds(work, part, peer_first):
    """The time of `work` with our part, and with its peer."""
    seconds = {}
    for is_peer in peer_first, not peer_first:
        with PEERS[part] if is_peer else nullcontext():
            began = time.perf_counter()
            work()
            seconds[is_peer] = time.perf_counter() - began
    return seconds[False], seconds[True]


def step_seconds(part, model, train, seconds, min_count=1):
    """Pairs of times, for as many steps of the fit as take about `seconds`."""
    pairs, step = [], Learner.step

    def timed(learner, batch, rate):
        pairs.append(paired_seconds(lambda: step(learner, batch, rate), part, len(pairs) % 2 == 1))
        if np.sum(pairs[WARM_UP:]) > seconds:
            raise Enough
        return 0.0, 1.0

    with patch.object(Learner, "step", timed), suppress(Enough):
        end = False if model.fixed_length else None
        model.fit(train, vocabulary=sp.Vocabulary.from_corpus(train, min_count=min_count, end=end))
    return pairs[WARM_UP:]


def scoring_seconds(text):
    fitted = sp.RNN(epochs=0.01, early_stopping=False).fit(sp.Corpus([text[:200_000]], end=False))
    test = sp.Corpus([text[:32_768]], end=False)
    return [paired_seconds(lambda: fitted.log_prob(test), "lanes", first) for first in (False, True)]


def report(part, case, pairs):
    ours, peer = np.transpose(pairs)
    low, middle, high = np.quantile(peer / ours, [0.25, 0.5, 0.75])
    print(
        f"{part}, {case}: ours {1e3 * np.median(ours):.0f} ms; ratio {middle:.2f}, "
        f"quartiles {low:.2f} to {high:.2f}, of {len(pairs)} pairs",
        flush=True,
    )


if __name__ == "__main__":
    flags = argparse.ArgumentParser(description=__doc__)
    flags.add_argument("parts", nargs="*", default=list(PEERS))
    flags.add_argument("--names", type=Path, required=True, metavar="DIR", help="as for neural.py rnn")
    flags.add_argument("--ptb", type=Path, required=True, metavar="DIR", help="as for neural.py ptb")
    flags.add_argument("--seconds", type=float, default=4, help="of timed steps in each case")
    args = flags.parse_args()
    warnings.simplefilter("ignore", sp.SeqprobWarning)  # one case leaves rare words unknown

    names, text = sp.Corpus(text_of(args.names, "train").split()), text_of(args.ptb, "train")
    lines = [line.strip() for line in text.splitlines()]
    words = sp.Corpus(lines, unit="word")
    initials = [" ".join(word[0] for word in line.split()) for line in lines[:5000]]
    tags = sp.Corpus(initials, unit="word", given=lines[:5000])
    cases = [
        ("dropout", "RNN on names", sp.RNN(), names, 1),
        ("dropout", "Transformer on names", sp.Transformer(), names, 1),
        ("loss", "RNN on common words", sp.RNN(), words, 50),
        ("loss", "RNN on all words", sp.RNN(), words, 1),
        ("muon", "Transformer on names", sp.Transformer(), names, 1),
        ("attention", "Transformer on names", sp.Transformer(), names, 1),
        ("bidirectional", "Tagger on words", sp.Tagger(), tags, 1),
    ]
    for part, case, model, train, min_count in cases:
        if part in args.parts:
            report(part, case, step_seconds(part, model, train, args.seconds, min_count))
    if "lanes" in args.parts:
        report("lanes", "RNN scoring 32,768 characters", scoring_seconds(text))

"""makemore's Transformer with its defaults, against the default RNN and one tuned for speed, on the names."""

import argparse
import copy
import runpy
import sys
import time
from pathlib import Path
from unittest.mock import Mock

import torch
from neural import measure, name_parts, nats

import seqprob as sp

TUNED = sp.RNN(hidden=128, layers=1, epochs=2, dropout=0, learning_rate=0.03, batch_size=256)


def makemore(script: Path, parts: list[sp.Corpus], limit: float) -> tuple[float, float]:
    """Train with makemore's defaults. Returns its best step's test loss, and the seconds to that step."""
    sys.modules["torch.utils.tensorboard"] = Mock()  # it imports this for its logs alone
    peer = runpy.run_path(str(script))
    words = [word for part in parts for word in part]
    letters, longest = sorted(set("".join(words))), max(map(len, words))
    train, valid, test = (peer["CharDataset"](list(part), letters, longest) for part in parts)
    torch.manual_seed(3407)
    model = peer["Transformer"](peer["ModelConfig"](block_size=longest + 1, vocab_size=len(letters) + 1))
    optimiser = torch.optim.AdamW(model.parameters(), lr=5e-4, weight_decay=0.01, betas=(0.9, 0.99))
    batches = peer["InfiniteDataLoader"](train, batch_size=32)

    @torch.no_grad()
    def loss_on(network, data):
        return float(network(*torch.utils.data.default_collate([data[row] for row in range(len(data))]))[1])

    seconds, stages = 0.0, []
    while seconds < limit:
        began = time.perf_counter()
        for _ in range(500):
            loss = model(*batches.next())[1]
            model.zero_grad()
            loss.backward()
            optimiser.step()
        seconds += time.perf_counter() - began
        stages.append((loss_on(model, valid), seconds, copy.deepcopy(model)))
        print(f"makemore after {seconds:.0f} s: valid {stages[-1][0]:.4f}", flush=True)
    _, seconds, model = min(stages, key=lambda stage: stage[0])
    return loss_on(model, test), seconds


if __name__ == "__main__":
    flags = argparse.ArgumentParser(description=__doc__)
    flags.add_argument("--data", type=Path, required=True, metavar="DIR", help="the names, as for neural.py")
    flags.add_argument("--makemore", type=Path, required=True, help="a clone of github.com/karpathy/makemore")
    flags.add_argument("--seconds", type=float, default=220, help="how long makemore may train")
    args = flags.parse_args()
    names = name_parts(args.data)
    fits = {"default": measure(sp.RNN(), *names), "tuned": measure(TUNED, *names)}
    best, theirs = makemore(args.makemore / "makemore.py", names, args.seconds)
    print(f"makemore: {best:.4f} test nats per token after {theirs:.1f} s")
    for name, (fitted, ours) in fits.items():
        print(
            f"{name} RNN: {nats(fitted, names[2]):.4f} after {ours:.1f} s, {theirs / ours:.1f} times sooner"
        )

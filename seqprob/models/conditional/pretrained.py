"""Features of pictures from a frozen encoder on the Hugging Face Hub or in a folder, computed once."""

import hashlib
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from seqprob.base.arrays import read_only
from seqprob.base.errors import SeqprobError
from seqprob.base.runtime import seeded_torch

Pixels = NDArray[np.uint8]
Features = NDArray[np.float32]

BATCH = 8  # larger batches fall out of a CPU's cache
MOST_REMEMBERED = 100_000  # pictures: 800 MB of ResNet-50's features

# Fitting, scoring and generating all meet the same pictures, and the encoder costs more than the rest.
_remembered: dict[tuple[str, bytes], Features] = {}


def pretrained_features(encoder: str, pictures: Iterable[Pixels]) -> list[Features]:
    """A vector for each picture; all are RGB squares of one size."""
    features: list[Features] = []
    pictures = iter(pictures)
    while batch := list(islice(pictures, BATCH)):
        keys = [(encoder, hashlib.sha256(picture.tobytes()).digest()) for picture in batch]
        if len(_remembered) > MOST_REMEMBERED:
            _remembered.clear()
        if new := {key: picture for key, picture in zip(keys, batch, strict=True) if key not in _remembered}:
            _remembered.update(zip(new, _run(encoder, list(new.values())), strict=True))
        features += [_remembered[key] for key in keys]
    return features


def _run(encoder: str, pictures: Sequence[Pixels]) -> Features:
    import torch

    processor, network = _load(encoder)
    pixels = processor(
        pictures,
        do_resize=False,
        do_center_crop=False,
        input_data_format="channels_last",
        return_tensors="pt",
    )["pixel_values"]
    with torch.inference_mode():
        last = network(
            pixel_values=pixels.contiguous(memory_format=torch.channels_last), interpolate_pos_encoding=True
        ).last_hidden_state
    # The mean over places: a convolutional network ends in a grid, a vision Transformer in a row of patches.
    return read_only(last.mean(dim=(2, 3) if last.ndim == 4 else 1).float().numpy())


@lru_cache(maxsize=1)
def _load(encoder: str) -> tuple[Any, Any]:
    import torch

    try:
        from transformers import AutoImageProcessor, AutoModel
    except ImportError as error:
        raise SeqprobError(
            f"encoder={encoder!r} needs the transformers package: install seqprob with its 'images' extra."
        ) from error
    try:
        with seeded_torch(0):  # layers that a checkpoint lacks are drawn from the global generator
            processor = AutoImageProcessor.from_pretrained(encoder, trust_remote_code=False)
            network = AutoModel.from_pretrained(encoder, trust_remote_code=False, dtype=torch.float32)
    except (ImportError, OSError, ValueError) as error:
        raise SeqprobError(
            f"Cannot load the image encoder {encoder!r}. Use 'cnn', a folder, or a model on the "
            f"Hugging Face Hub such as 'microsoft/resnet-50'. The cause: {error}"
        ) from error
    if network.main_input_name != "pixel_values":
        raise SeqprobError(
            f"{encoder!r} reads more than pictures. Use an encoder such as 'microsoft/resnet-50'."
        )
    return processor, network.eval().to(memory_format=torch.channels_last)

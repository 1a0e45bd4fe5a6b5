"""Features of pictures from a frozen encoder on the Hugging Face Hub or in a folder, computed once."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from seqprob.utils.arrays import read_only
from seqprob.utils.digest import folder_stamp
from seqprob.utils.errors import SeqprobError
from seqprob.utils.runtime import seeded_torch

Pixels = NDArray[np.uint8]
Features = NDArray[np.float32]

BATCH = 8  # larger batches fall out of a CPU's cache
MOST_CACHED = 100_000  # pictures: 800 MB of ResNet-50's features
USUAL_SIZE = 224  # assumed for an encoder whose configuration gives none
ROUNDING = 1e-3  # the most that two runs on one picture may differ, relative to the largest feature

# Fitting, scoring and generating all meet the same pictures, and the encoder costs more than the rest.
_features_by_picture: dict[tuple[str, object, bytes], Features] = {}


class SizeError(SeqprobError):
    """The encoder fails on pictures of some size."""


@dataclass(frozen=True)
class FrozenEncoder:
    processor: Any
    network: Any
    missing: Sequence[str]  # the weights that its checkpoint lacks; they are NaN

    @property
    def trained_size(self) -> int:
        return int(np.max(getattr(self.network.config, "image_size", None) or USUAL_SIZE))

    def features(self, pictures: Sequence[Pixels], seed: int = 0) -> Features:
        """(pictures, features), from (size, size, 3) pictures."""
        import torch

        pixels = self.processor(
            pictures,
            do_resize=False,
            do_center_crop=False,
            input_data_format="channels_last",
            return_tensors="pt",
        )["pixel_values"].contiguous(memory_format=torch.channels_last)
        # ViT-MAE shuffles its patches even when it masks none, which changes the rounding of their mean.
        with seeded_torch(seed), torch.inference_mode():
            last = self.network(pixel_values=pixels, interpolate_pos_encoding=True).last_hidden_state
        # The mean over places: a convolutional network ends in a grid, a Transformer in a row of patches.
        return read_only(last.mean(dim=(2, 3) if last.ndim == 4 else 1).float().numpy())


def encoder_stamp(encoder: str) -> tuple[Any, ...]:
    """What changes when its folder is written again. Other files that are saved there do not count."""
    return tuple(
        file for file in folder_stamp(encoder) if file[0].endswith((".json", ".safetensors", ".bin"))
    )


def accepted_size(encoder: str, preferred: int) -> int:
    """`preferred`, or the size that the encoder was trained on if it fails on that."""
    try:
        _checked(encoder, preferred, encoder_stamp(encoder))
    except SizeError:
        return _load(encoder).trained_size
    return preferred


def pretrained_features(encoder: str, pictures: Iterable[Pixels]) -> list[Features]:
    """A vector for each picture; all are RGB squares of one size."""
    features: list[Features] = []
    pictures, stamp = iter(pictures), encoder_stamp(encoder)
    while batch := list(islice(pictures, BATCH)):
        keys = [(encoder, stamp, hashlib.sha256(picture.tobytes()).digest()) for picture in batch]
        if len(_features_by_picture) > MOST_CACHED:
            _features_by_picture.clear()
        if new := {
            key: picture for key, picture in zip(keys, batch, strict=True) if key not in _features_by_picture
        }:
            _features_by_picture.update(zip(new, _run(encoder, list(new.values())), strict=True))
        features += [_features_by_picture[key] for key in keys]
    return features


def _run(encoder: str, pictures: Sequence[Pixels]) -> Features:
    return _checked(encoder, len(pictures[0]), encoder_stamp(encoder)).features(pictures)


@lru_cache(maxsize=1)
def _checked(encoder: str, size: int, stamp: object) -> FrozenEncoder:
    """The encoder, once it has given the same features twice for a picture of this size.

    It is loaded afresh for each size, since Swin shrinks its windows for good when it meets a small picture.
    `stamp` only tells the cache that a folder has changed.
    """
    loaded = _load(encoder)
    picture = np.random.default_rng(0).integers(256, size=(size, size, 3), dtype=np.uint8)
    try:
        first, second = (loaded.features([picture], seed) for seed in (0, 1))
    except Exception as error:  # each architecture fails in its own way
        if size == loaded.trained_size:
            fix = "Use an encoder such as 'microsoft/resnet-50'."
        else:
            fix = f"Leave image_size unset, or set it to {loaded.trained_size}."
        raise SizeError(
            f"The image encoder {encoder!r} fails on pictures of {size} x {size} pixels. {fix} "
            f"The cause: {error!r:.300}"
        ) from error
    if not np.isfinite(first).all():
        cause = f"has no weights for {loaded.missing[0]}" if loaded.missing else "gives NaN or infinity"
        raise SeqprobError(
            f"The image encoder {encoder!r} {cause}. Write the whole model with its save_pretrained, or use "
            "an encoder such as 'microsoft/resnet-50'."
        )
    if np.abs(first - second).max() > ROUNDING * np.abs(first).max():
        raise SeqprobError(
            f"The image encoder {encoder!r} is random even in evaluation, so its scores would not repeat. "
            "Use an encoder such as 'microsoft/resnet-50'."
        )
    return loaded


def _load(encoder: str) -> FrozenEncoder:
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
            network, found = AutoModel.from_pretrained(
                encoder, trust_remote_code=False, dtype=torch.float32, output_loading_info=True
            )
    except Exception as error:  # transformers, safetensors and the Hub's client raise a dozen kinds
        raise SeqprobError(
            f"Cannot load the image encoder {encoder!r}. Use 'cnn', a folder, or a model on the "
            f"Hugging Face Hub such as 'microsoft/resnet-50'. The cause: {error!s:.400}"
        ) from error
    if network.main_input_name != "pixel_values":
        raise SeqprobError(
            f"{encoder!r} reads more than pictures. Use an encoder such as 'microsoft/resnet-50'."
        )
    if hasattr(network.config, "mask_ratio"):  # a masked autoencoder hides patches even in evaluation
        network.config.mask_ratio = 0.0
    # A checkpoint may lack weights that the features never use, such as a pooler's. NaN shows if they do.
    weights = network.state_dict()
    missing = [
        name for name in weights if name in found["missing_keys"] and weights[name].is_floating_point()
    ]
    for name in missing:
        weights[name].fill_(torch.nan)
    return FrozenEncoder(processor, network.eval().to(memory_format=torch.channels_last), missing)

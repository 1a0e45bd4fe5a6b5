"""Pretrained image encoders. They are tiny, with random weights, and made here."""

import numpy as np
import pytest
import torch

import seqprob as sp
from seqprob.models.conditional import pretrained
from seqprob.utils.digest import digest
from seqprob.utils.runtime import seeded_torch

TINY = {"width": 8, "epochs": 1}
CONFIGS = {
    "ResNet": {"embedding_size": 8, "hidden_sizes": [8, 16], "depths": [1, 1]},
    "ViTMAE": {"image_size": 32, "hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1},
    "ViT": {"image_size": 32, "hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1},
    # As in the published models, the last stage is exactly one window wide.
    "Swin": {"image_size": 96, "patch_size": 16, "window_size": 3, "embed_dim": 4}
    | {"depths": [1, 2], "num_heads": [1, 1], "initializer_range": 0.5},
}


def write_encoder(family, folder):
    import transformers

    with seeded_torch(0):
        config = getattr(transformers, f"{family}Config")(**CONFIGS[family])
        network = getattr(transformers, f"{family}Model")(config)
    network.save_pretrained(folder)
    (folder / "preprocessor_config.json").write_text(
        '{"image_processor_type": "ViTImageProcessor", "do_normalize": false}'
    )
    return network.eval().requires_grad_(False)


def rewrite_weights(folder, change):
    from safetensors.torch import load, save

    file = folder / "model.safetensors"
    file.write_bytes(save(change(load(file.read_bytes())), {"format": "pt"}))


def random_pictures(size):
    return np.random.default_rng(1).integers(256, size=(3, size, size, 3), dtype=np.uint8)


def direct_features(network, pictures):
    pixels = torch.tensor(pictures).permute(0, 3, 1, 2) / 255
    with seeded_torch(1):
        return network(pixels, interpolate_pos_encoding=True).last_hidden_state.mean(1).numpy()


def test_it_sees_each_picture_once_and_is_saved_by_name(tmp_path, monkeypatch):
    write_encoder("ResNet", tmp_path)
    seen, run = [], pretrained._run
    monkeypatch.setattr(pretrained, "_run", lambda name, batch: seen.extend(batch) or run(name, batch))
    data = sp.datasets.shapes(20)
    fitted = sp.Captioner(encoder=str(tmp_path), **TINY).fit(data)
    fitted.save(tmp_path / "model")
    assert fitted.coding.size == 64
    assert sp.load(tmp_path / "model").log_prob(data) == pytest.approx(fitted.log_prob(data))
    assert len(seen) == len({picture.tobytes() for picture in data.given})
    assert fitted.log_prob(data[:1]) != fitted.log_prob(data[:1], given=data.given[1:2])


def test_a_masked_autoencoder_sees_every_patch_and_leaves_the_generator_alone(tmp_path):
    network, pictures = write_encoder("ViTMAE", tmp_path), random_pictures(64)
    masked, generator = direct_features(network, pictures), torch.get_rng_state()
    found = pretrained.pretrained_features(str(tmp_path), pictures)
    network.config.mask_ratio = 0.0
    np.testing.assert_allclose(found, direct_features(network, pictures), atol=1e-5)
    assert not np.allclose(found, masked, atol=1e-2)
    assert torch.equal(torch.get_rng_state(), generator)


def test_an_encoder_that_stays_random_is_refused(tmp_path, monkeypatch):
    write_encoder("ResNet", tmp_path)
    monkeypatch.setattr(torch.nn.ReLU, "forward", lambda _, x: torch.nn.functional.dropout(x.relu()))
    with pytest.raises(sp.SeqprobError, match="random even in evaluation"):
        sp.Captioner(encoder=tmp_path, **TINY).fit(sp.datasets.shapes(4))


@pytest.mark.parametrize(
    ("family", "change", "cause"),
    [
        ("ResNet", lambda weights: {f"other.{k}": v for k, v in weights.items()}, "no weights for"),
        ("ResNet", lambda weights: {k: v for k, v in weights.items() if "running" not in k}, "running_mean"),
        ("ViT", lambda weights: {k: v for k, v in weights.items() if "cls" not in k}, "cls_token"),
        ("ViT", lambda weights: {k: v[:1] for k, v in weights.items()}, "Cannot load"),
    ],
)
def test_a_checkpoint_that_would_leave_random_weights_is_refused(family, change, cause, tmp_path):
    write_encoder(family, tmp_path)
    rewrite_weights(tmp_path, change)
    with pytest.raises(sp.SeqprobError, match=cause):
        sp.Captioner(encoder=tmp_path, **TINY).fit(sp.datasets.shapes(4))


def test_a_checkpoint_may_lack_weights_that_the_features_do_not_use(tmp_path):
    network, pictures = write_encoder("ViT", tmp_path), random_pictures(32)
    rewrite_weights(tmp_path, lambda weights: {k: v for k, v in weights.items() if "pooler" not in k})
    found = pretrained.pretrained_features(str(tmp_path), pictures)
    np.testing.assert_allclose(found, direct_features(network, pictures), atol=1e-5)


def test_a_folder_that_is_written_again_is_another_encoder(tmp_path):
    write_encoder("ViT", tmp_path)
    model, pictures = sp.Captioner(encoder=tmp_path), random_pictures(32)
    key, features = digest(model), pretrained.pretrained_features(str(tmp_path), pictures)
    rewrite_weights(tmp_path, lambda weights: weights | {"layernorm.bias": weights["layernorm.bias"] + 1})
    assert digest(model) == digest(model) != key
    found = pretrained.pretrained_features(str(tmp_path), pictures)
    np.testing.assert_allclose(found, np.add(features, 1), atol=1e-5)


def test_small_pictures_reach_swin_at_the_size_that_it_was_trained_on(tmp_path):
    write_encoder("Swin", tmp_path)
    data = sp.datasets.shapes(8)
    with pytest.raises(sp.SeqprobError, match=r"64 x 64 pixels.*set it to 96"):
        sp.Captioner(encoder=tmp_path, image_size=64, **TINY).fit(data)
    fitted = sp.Captioner(encoder=tmp_path, **TINY).fit(data)
    assert fitted.coding.size == 96 and np.isfinite(fitted.log_prob(data)).all()


def test_features_do_not_depend_on_the_sizes_that_swin_has_met_before(tmp_path):
    network, pictures = write_encoder("Swin", tmp_path), random_pictures(192)
    pretrained.pretrained_features(str(tmp_path), random_pictures(96))
    found = pretrained.pretrained_features(str(tmp_path), pictures)
    np.testing.assert_allclose(found, direct_features(network, pictures), atol=1e-4)

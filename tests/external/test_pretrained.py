"""A pretrained language model, against transformers' own loss. The models are tiny, and made here."""

import shutil
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch

import seqprob as sp
from seqprob import Pretrained
from seqprob.cli.spec import parse_spec
from seqprob.utils.digest import digest
from seqprob.utils.runtime import seeded_torch

CONTEXT = 12
STRINGS = ["the cat", "", "é🙂", "a", " the  hat", "at the"]
LONG = "the cat sat on the mat, and that was that"
pytestmark = pytest.mark.filterwarnings("error:The tokeniser")


def write_tokeniser(folder, lowercase=False, template=None):
    from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, processors
    from transformers import PreTrainedTokenizerFast

    merges = [("t", "h"), ("th", "e"), ("a", "t"), ("Ġ", "the")]
    pieces = ["<end>", *sorted(pre_tokenizers.ByteLevel.alphabet()), *map("".join, merges)]
    core = Tokenizer(models.BPE({piece: i for i, piece in enumerate(pieces)}, merges))
    core.pre_tokenizer, core.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    if lowercase:
        core.normalizer = normalizers.Lowercase()
    more = {}
    if template:
        more = {"bos_token": "<s>", "sep_token": "<sep>"}
        core.add_special_tokens(list(more.values()))
        specials = [(token, core.token_to_id(token)) for token in ("<end>", "<s>", "<sep>")]
        core.post_processor = processors.TemplateProcessing(single=template, special_tokens=specials)
    tokeniser = PreTrainedTokenizerFast(tokenizer_object=core, eos_token="<end>", **more)
    tokeniser.save_pretrained(folder)
    return tokeniser


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    from transformers import GPT2Config, GPT2LMHeadModel

    folder = tmp_path_factory.mktemp("tiny")
    tokeniser = write_tokeniser(folder)
    sizes = {"n_positions": CONTEXT, "n_embd": 8, "n_layer": 1, "n_head": 2, "initializer_range": 0.5}
    with seeded_torch(0):
        network = GPT2LMHeadModel(
            GPT2Config(vocab_size=len(tokeniser), bos_token_id=0, eos_token_id=0, **sizes)
        )
    network.save_pretrained(folder)
    return folder, tokeniser, network.eval().requires_grad_(False)


def direct(network, ids):
    ids = torch.tensor([ids])
    return -network(ids, labels=ids).loss.item() * (ids.shape[1] - 1) if ids.shape[1] > 1 else 0


def test_it_equals_direct_scoring(tiny):
    folder, tokeniser, network = tiny
    fitted, rows = Pretrained(folder).fit(STRINGS), tokeniser(STRINGS).input_ids
    assert fitted.log_prob(STRINGS) == pytest.approx(
        [direct(network, [0, *row, 0]) for row in rows], abs=1e-4
    )
    begun = [direct(network, [0, *row]) for row in rows]
    assert fitted.log_prob(STRINGS, finished=False) == pytest.approx(begun, abs=1e-4)
    assert fitted.parameters == network.num_parameters()


def test_text_that_looks_like_a_special_token_stays_text(tiny):
    folder, tokeniser, network = tiny
    spelled = [0, *tokeniser.convert_tokens_to_ids(list("<end>")), 0]
    assert Pretrained(folder).fit(STRINGS).log_prob("<end>") == pytest.approx(direct(network, spelled))


def step_by_step(network, prefix, ids, size):
    ids, first, total = [*prefix, *ids], 0, 0.0
    for step in range(len(prefix), len(ids)):
        first += size // 2 * (step - first > size)
        total += network(torch.tensor([ids[first:step]])).logits[0, -1].log_softmax(0)[ids[step]].item()
    return total


def write_network(family, folder, tokeniser, **settings):
    import transformers

    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "initializer_range": 0.5}
    config = transformers.AutoConfig.for_model(family, vocab_size=len(tokeniser), **sizes | settings)
    with seeded_torch(0):
        network = transformers.AutoModelForCausalLM.from_config(config)
    network.save_pretrained(folder)
    return network.eval().requires_grad_(False)


@pytest.mark.parametrize("window", [None, 5])
def test_the_window_slides_over_long_text(tiny, window):
    folder, tokeniser, network = tiny
    ids = [*tokeniser(LONG).input_ids, 0]
    assert len(ids) > 2 * CONTEXT
    wanted = step_by_step(network, [0], ids, window or CONTEXT)
    assert Pretrained(folder, window=window).fit(STRINGS).log_prob(LONG) == pytest.approx(wanted, abs=1e-3)


@pytest.mark.parametrize(
    ("family", "settings"),
    [
        ("mpt", {"max_seq_len": CONTEXT}),
        ("roberta", {"max_position_embeddings": CONTEXT + 2, "is_decoder": True, "intermediate_size": 8}),
        ("opt", {"max_position_embeddings": CONTEXT, "ffn_dim": 8, "init_std": 0.5}),
    ],
)
def test_each_family_reads_as_much_as_it_can_and_no_more(family, settings, tmp_path):
    tokeniser = write_tokeniser(tmp_path)
    network = write_network(family, tmp_path, tokeniser, bos_token_id=0, **settings)
    fitted = Pretrained(tmp_path).fit(STRINGS)
    assert fitted.window == CONTEXT
    wanted = step_by_step(network, [0], [*tokeniser(LONG).input_ids, 0], CONTEXT)
    assert fitted.log_prob(LONG) == pytest.approx(wanted, abs=1e-3)
    assert replace(fitted, window=2048).log_prob(LONG) == fitted.log_prob(LONG)


@pytest.mark.parametrize(
    ("family", "template", "prefix"),
    [
        ("biogpt", "<end> $A", ["<end>"]),
        ("gpt2", "<sep> <s> $A <end>", ["<sep>", "<s>"]),
        ("gpt2", "$A <end>", ["<s>"]),
    ],
)
def test_a_string_follows_the_tokenisers_own_prefix(family, template, prefix, tmp_path):
    tokeniser = write_tokeniser(tmp_path, template=template)
    network = write_network(family, tmp_path, tokeniser, max_position_embeddings=CONTEXT)
    strings, prefix = [*STRINGS, LONG], tokeniser.convert_tokens_to_ids(prefix)
    rows, fitted = tokeniser(strings, add_special_tokens=False).input_ids, Pretrained(tmp_path).fit(strings)
    for end in [0], []:
        wanted = [step_by_step(network, prefix, [*row, *end], CONTEXT) for row in rows]
        assert fitted.log_prob(strings, finished=bool(end)) == pytest.approx(wanted, abs=1e-3)
    assert fitted.score_symbols(sp.Corpus(strings)).sum() == pytest.approx(sum(wanted), abs=1e-2)


def test_xglm_begins_with_its_end_token(tmp_path):
    from transformers import XGLMTokenizer

    tokeniser = XGLMTokenizer(vocab=[(piece, -1.0) for piece in ("<s>", "<pad>", "</s>", "<unk>", *"▁ab")])
    tokeniser.save_pretrained(tmp_path)
    network = write_network("xglm", tmp_path, tokeniser, ffn_dim=8, init_std=0.5)
    ids = tokeniser("ab ba").input_ids
    assert ids[0] == tokeniser.eos_token_id != tokeniser.bos_token_id
    found = Pretrained(tmp_path).fit(["ab"]).log_prob("ab ba", finished=False)
    assert found == pytest.approx(step_by_step(network, ids[:1], ids[1:], CONTEXT), abs=1e-4)


@pytest.mark.parametrize(("unit", "places"), [("char", [2, 3, 4, 6, 10, 11, 12]), ("word", [0, 1, 2, 3])])
def test_in_running_text_a_tokens_score_lies_where_it_ends(tiny, unit, places):
    text = sp.Corpus(["the cat the", "", "é🙂"], unit=unit, end=False)
    fitted = Pretrained(tiny[0]).fit(text)
    shares = fitted.score_symbols(text)
    assert np.flatnonzero(shares).tolist() == places
    assert [row.sum() for row in np.split(shares, text.offsets[1:-1])] == pytest.approx(fitted.log_prob(text))


def test_a_study_ranks_it_with_its_caveat_and_stores_its_name(tiny, tmp_path):
    train, test = ["the cat", "a hat", "that", "cat"] * 3, ["the hat", "a cat"]
    models = {"tiny": Pretrained(tiny[0])}
    results = sp.compare(train, valid=train[:4], test=test, models=models, n_jobs=1, out=tmp_path)
    reopened = sp.load_results(tmp_path).fitted["tiny"]
    assert results.scores["tiny"].tolist() == pytest.approx(reopened.log_prob(test))
    assert "lower bound" in results.verdict and "cannot vouch" in results.verdict


def test_a_changed_folder_is_another_model_and_a_lossy_tokeniser_gets_a_warning(tiny, tmp_path):
    model = Pretrained(shutil.copytree(tiny[0], tmp_path / "copy"))
    before = digest(model), model.fit(STRINGS).log_prob("the cat")
    write_tokeniser(tmp_path / "copy", lowercase=True)
    assert digest(model) == digest(model) != before[0]
    with pytest.warns(sp.SeqprobWarning, match="'THE CAT' comes back as 'the cat'"):
        assert model.fit(STRINGS).log_prob("THE CAT") == before[1]


def test_what_is_no_causal_language_model_is_refused(tiny, tmp_path):
    from transformers import BertConfig, BertForMaskedLM, BertModel

    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 8}
    for kind in BertForMaskedLM, BertModel:
        with seeded_torch(0):
            kind(BertConfig(vocab_size=len(tiny[1]), **sizes)).save_pretrained(tmp_path / kind.__name__)
        write_tokeniser(tmp_path / kind.__name__)
    tiny[2].save_pretrained(tmp_path / "bare")
    shutil.copytree(tiny[0], tmp_path / "unmatched")
    shutil.copy(tmp_path / "BertModel" / "model.safetensors", tmp_path / "unmatched")
    for name, cause in [
        ("unmatched", "no weights for"),
        ("BertForMaskedLM", "not causal"),
        ("BertModel", "no weights for"),
        ("bare", "tokeni[sz]er"),
        ("", "Cannot load"),
    ]:
        with pytest.raises(sp.SeqprobError, match=cause):
            Pretrained(tmp_path / name).fit(STRINGS)


def test_other_slips_are_named(tiny, tmp_path, monkeypatch):
    with pytest.raises(sp.SeqprobError, match="at most 12 tokens"):
        Pretrained(tiny[0], window=13).fit(STRINGS)
    with pytest.raises(sp.SeqprobError, match="lists of symbols"):
        Pretrained(tiny[0]).fit([["ad", "buy"]])
    with pytest.raises(sp.SeqprobError, match="save_pretrained"):
        Pretrained(tiny[2])
    monkeypatch.setitem(sys.modules, "transformers", None)
    with pytest.raises(sp.SeqprobError, match=r"\[pretrained\]"):
        Pretrained(tmp_path).fit(STRINGS)


@pytest.mark.parametrize("name", ["gpt2", "distilbert/distilgpt2", "openai-community/gpt2"])
def test_the_command_can_name_it_with_or_without_quotes(name):
    assert parse_spec(f"pretrained({name})") == parse_spec(f"pretrained({name!r})") == Pretrained(name)

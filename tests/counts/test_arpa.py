"""ARPA files: by hand, there and back, against KenLM and IRSTLM, and damaged."""

import gzip
import itertools
import math
import shutil
import subprocess

import numpy as np
import pytest

import seqprob as sp
from seqprob.testing import check_distribution

pytestmark = pytest.mark.filterwarnings("ignore:Symbols that are not in the vocabulary")

HALF = math.log10(0.5)
BY_HAND = (
    f"\\data\\\nngram 1=3\nngram 2=1\n\n\\1-grams:\n{HALF}\ta\n{HALF}\t</s>\n-99\t<s>\t{HALF}\n\n"
    f"\\2-grams:\n{math.log10(0.75)}\t<s> a\n\n\\end\\\n"
)
MODELS = [sp.NGram(1), sp.NGram(5), sp.NGram(3, "witten-bell"), sp.Markov(2), sp.Markov(1, pseudocount=0)]


@pytest.fixture(scope="module")
def parts():
    """Training and test sentences, whose words are the letters of names."""
    sentences = [" ".join(name) for name in sp.datasets.names()]
    return sentences[::2], [*sentences[1::20], "a 7 b", ""]


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        path = tmp_path / "model.arpa"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return sp.read_arpa(path, **options)

    return read


def assert_same_as_kenlm(fitted, path, sentences):
    model = pytest.importorskip("kenlm", reason="the kenlm module is not installed").Model(str(path))
    expected = [score * math.log(10) for line in sentences for score, *_ in model.full_scores(line)]
    scores = fitted.token_log_probs(sentences).log_prob.to_numpy()
    np.testing.assert_allclose(np.maximum(scores, -200), np.maximum(expected, -200), atol=1e-5)


def run(program, *arguments, **options):
    if not shutil.which(program):
        pytest.skip(f"{program} is not on PATH")
    return subprocess.run([program, *map(str, arguments)], check=True, capture_output=True, **options).stdout


@pytest.mark.parametrize(
    "content",
    [
        BY_HAND,
        gzip.compress(BY_HAND.encode(), mtime=0),
        "\ufeff" + BY_HAND.replace("\n", "\r\n"),
        "Remarks, as SRILM allows.\n\n" + BY_HAND.replace("\t", "  ").replace("=", " =   ").rstrip(),
        BY_HAND.replace("-99", "0"),
        BY_HAND.replace("ngram 2=1\n", "ngram 2=1\nngram 3=0\n").replace("\\end", "\\3-grams:\n\\end"),
    ],
    ids=["plain", "gzip", "windows", "spaces", "start of probability one", "empty section"],
)
def test_by_hand(read, content):
    fitted = read(content)
    assert fitted.vocabulary == sp.Vocabulary(["a"], unit="word", unknown=False)
    assert np.exp(fitted.log_prob(["", "a"])).tolist() == pytest.approx([0.25, 0.375])


@pytest.mark.parametrize(("end", "unknown", "name"), [(True, True, "m.arpa"), (False, False, "m.arpa.gz")])
@pytest.mark.parametrize("model", MODELS, ids=str)
def test_what_is_written_reads_back(model, end, unknown, name, tmp_path):
    train, test = sp.datasets.names()[::10], sp.datasets.names()[1::50]
    vocabulary = sp.Vocabulary(sorted(train.symbols, reverse=True), end=end, unknown=unknown)
    fitted = model.fit(train, vocabulary=vocabulary)
    fitted.to_arpa(tmp_path / name)
    assert (tmp_path / name).read_bytes().startswith(b"\x1f\x8b") == name.endswith(".gz")
    again = sp.read_arpa(tmp_path / name)
    assert again.vocabulary == vocabulary
    np.testing.assert_allclose(again.log_prob(test), fitted.log_prob(test), atol=1e-5)


@pytest.mark.parametrize(
    "symbols",
    [
        [
            1,
            "1",
            "é",
            "<s>",
            "\xa0",
            " ",
            "\t",
            "\n",
            "\r",
            "",
            "</s>",
            "<unk>",
            "<UNK>",
            "a b",
            "\0",
            "\ud800",
        ],
        ["%20", "100%", "<str:%20>", "<int:1>", "<str:", "\\end\\", "\\data\\", "#", "-99", "\ufeff", -5],
        [3, -1, 0, 10**30],
    ],
)
def test_any_symbol_survives(symbols, tmp_path):
    rows = [symbols, symbols[::-1], symbols[::2]]
    fitted = sp.NGram(3).fit(rows)
    fitted.to_arpa(tmp_path / "m.arpa")
    again = sp.read_arpa(tmp_path / "m.arpa")
    assert again.vocabulary == fitted.vocabulary
    np.testing.assert_allclose(again.log_prob(rows), fitted.log_prob(rows), atol=1e-5)


def test_kenlm_reads_the_documented_escape(tmp_path):
    fitted = sp.NGram(3).fit(["a b%", "b a"])
    fitted.to_arpa(tmp_path / "m.arpa")
    model = pytest.importorskip("kenlm", reason="the kenlm module is not installed").Model(
        str(tmp_path / "m.arpa")
    )
    assert model.score("a <str:%20> b %") * math.log(10) == pytest.approx(fitted.log_prob("a b%"), abs=1e-5)


@pytest.mark.parametrize("model", MODELS, ids=str)
def test_kenlm_gives_our_scores(model, parts, tmp_path):
    fitted = model.fit(sp.Corpus(parts[0], unit="word"))
    fitted.to_arpa(tmp_path / "m.arpa")
    assert_same_as_kenlm(fitted, tmp_path / "m.arpa", parts[1])


def test_lmplz_estimates_the_same_model(parts, read):
    train, test = parts
    theirs = read(
        run("lmplz", "-o", 4, "-S", "50M", "--discount_fallback", input="\n".join([*train, ""]).encode())
    )
    ours = sp.NGram(4).fit(sp.Corpus(train, unit="word"))
    assert (theirs.vocabulary, theirs.parameters) == (ours.vocabulary, ours.parameters)
    # lmplz tallies one n-gram of each lower order by its raw count, which moves small data's discounts.
    np.testing.assert_allclose(theirs.log_prob(test), ours.log_prob(test), atol=0.05)
    assert theirs.log_prob(test).sum() == pytest.approx(ours.log_prob(test).sum(), rel=1e-4)
    check_distribution(theirs)


def test_irstlm_files_score_as_in_kenlm(parts, tmp_path):
    (tmp_path / "train.txt").write_text("".join(f"<s> {line} </s>\n" for line in parts[0]))
    run("irstlm", "tlm", "-tr=train.txt", "-n=3", "-lm=wb", "-o=m.arpa", cwd=tmp_path)
    with pytest.warns(sp.SeqprobWarning, match="do not sum to one"):  # IRSTLM predicts <s>
        assert_same_as_kenlm(sp.read_arpa(tmp_path / "m.arpa"), tmp_path / "m.arpa", parts[1])
    check_distribution(sp.read_arpa(tmp_path / "m.arpa", normalise=True))


@pytest.mark.parametrize("seed", range(5))
def test_a_pruned_file_follows_the_back_off_rule(seed, read):
    """Any n-gram may be missing, even one that begins or ends a longer one."""
    rng, words = np.random.default_rng(seed), ["<s>", "a", "b", "</s>"]
    levels = [
        [g for g in itertools.product(words, repeat=n) if n == 1 or rng.random() < 0.3] for n in (1, 2, 3, 4)
    ]
    entries = {gram: (rng.uniform(-2, -1), rng.uniform(-1, 0.3)) for level in levels for gram in level}
    text = "\\data\\\n" + "".join(f"ngram {n}={len(level)}\n" for n, level in enumerate(levels, 1))
    for n, level in enumerate(levels, 1):
        text += f"\\{n}-grams:\n" + "".join(f"{entries[g][0]} {' '.join(g)} {entries[g][1]}\n" for g in level)

    def probability(gram):
        if gram in entries:
            return 10 ** entries[gram][0]
        return 10 ** entries.get(gram[:-1], (0, 0))[1] * probability(gram[1:])

    with pytest.warns(sp.SeqprobWarning, match="normalise=True"):
        fitted = read(text + "\\end\\")
    normalised = read(text + "\\end\\", normalise=True)
    for prefix in (list(p) for length in range(5) for p in itertools.product("ab", repeat=length)):
        expected = np.array([probability(("<s>", *prefix, word)[-4:]) for word in words[1:]])
        np.testing.assert_allclose(fitted.predict_next(prefix), expected)
        np.testing.assert_allclose(normalised.predict_next(prefix), expected / expected.sum())
    check_distribution(normalised)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "not an ARPA file"),
        (BY_HAND[:-7], "cut off"),
        (gzip.compress(BY_HAND.encode(), mtime=0)[:-4], "ended before"),
        (BY_HAND.replace("2=1", "2=2"), "declares 2 2-grams, but lists 1"),
        (BY_HAND.replace("2=1", f"2={10**15}"), "GiB"),
        (BY_HAND.replace("<s> a", "<s> b"), "line 11 has the word 'b'"),
        (BY_HAND.replace("</s>", "a"), "line 7 repeats"),
        (BY_HAND.replace("2=1", "2=2").replace("<s> a", "<s> a\n-1 <s> a"), "twice"),
        (BY_HAND.replace("-99", "nan"), "line 8"),
        (BY_HAND.replace(f"{HALF}\ta", "0.5\ta"), "line 6"),
        ("iARPA\n" + BY_HAND, "compile-lm"),
        (BY_HAND.replace("\ta", "\té").encode("latin-1"), "encoding="),
    ],
)
def test_a_bad_file_is_explained(read, content, message):
    with pytest.raises(sp.SeqprobError, match=message):
        read(content)


def test_a_missing_file_or_folder_is_explained(tmp_path):
    with pytest.raises(sp.SeqprobError, match="Cannot read"):
        sp.read_arpa(tmp_path / "absent.arpa")
    with pytest.raises(sp.SeqprobError, match="Cannot write"):
        sp.NGram().fit(["a"]).to_arpa(tmp_path / "absent" / "m.arpa")


@pytest.mark.filterwarnings("ignore:The probabilities in")
def test_any_damage_gives_a_model_or_an_error(read, tmp_path):
    sp.NGram(3).fit(["ab", "b a"]).to_arpa(tmp_path / "m.arpa")
    fields = (tmp_path / "m.arpa").read_bytes().replace(b"\n", b" \n ").replace(b"\t", b" ").split(b" ")
    strays = [*fields, b"", b"\xff", b"inf", b"-inf", b"98", b"1e999", b"[]", b"null,", b"false,", b"<UNK>"]
    rng, outcomes = np.random.default_rng(0), set()
    for _ in range(600):
        damaged = list(fields)
        damaged[rng.integers(len(fields))] = strays[rng.integers(len(strays))]
        try:
            fitted = read(b" ".join(damaged), normalise=bool(rng.integers(2)))
        except sp.SeqprobError:
            outcomes.add("error")
        else:
            outcomes.add("model")
            assert not np.isnan(fitted.log_prob([list(fitted.vocabulary.symbols) * 2])).any()
    assert outcomes == {"error", "model"}

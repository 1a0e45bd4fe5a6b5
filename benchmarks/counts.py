"""Count models against KenLM and NLTK, and how their cost grows with the data.

    python benchmarks/counts.py words --data /usr/share/dictd    # Debian's dict-gcide package
    python benchmarks/counts.py growth --data /usr/share/dictd
    python benchmarks/counts.py routines --data /usr/share/dictd
    python benchmarks/counts.py names --data DIR                 # train.txt and test.txt, a name a line
    python benchmarks/counts.py ptb --data DIR                   # the same, of Mikolov's Penn Treebank
    python benchmarks/counts.py trees                            # context trees, on generated symbols

The names are those of https://github.com/karpathy/makemore. `lmplz` and `build_binary` are timed when they
are on PATH, and the `kenlm` and `nltk` modules when they are installed.
"""

import argparse
import gzip
import importlib.util
import math
import multiprocessing
import re
import shutil
import subprocess
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from unittest import mock

import numpy as np

import seqprob as sp
from seqprob.data.encoded import encode
from seqprob.models.combining.weights import mixed
from seqprob.models.counts import backoff, tree
from seqprob.models.counts.grouping import group_keys
from seqprob.utils.runtime import limit_threads

warnings.simplefilter("ignore", sp.SeqprobWarning)


def timed(work, repeats=1):
    """The shortest of several wall times, and the result."""
    seconds = []
    for _ in range(repeats):
        began = time.perf_counter()
        result = work()
        seconds.append(time.perf_counter() - began)
    return min(seconds), result


def in_new_process(function, *arguments):
    """So that imports count towards the time, and earlier work not towards the memory."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def peak_gibibytes():
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 2**20


def write_lines(path, lines):
    path.write_text("\n".join(lines) + "\n")
    return path


def dictionary_paragraphs(data):
    """Lower-cased words, numbers and punctuation marks. Every tenth paragraph is held out."""
    text = gzip.decompress((data / "gcide.dict.dz").read_bytes()).decode("latin-1").lower()
    words = re.compile(r"[a-z]+|[0-9]+|[.,;:!?]")
    lines = [line for part in re.split(r"\n\s*\n", text) if (line := " ".join(words.findall(part)))]
    return [line for number, line in enumerate(lines) if number % 10], lines[::10]


def build_five_gram(path):
    fitted = sp.NGram(n=5).fit(sp.read(path, unit="word"))
    fitted.log_prob("the first query")
    return fitted


def measure_build(path):
    seconds, fitted = timed(lambda: build_five_gram(path))
    return seconds, peak_gibibytes(), fitted.parameters


def words(data, folder):
    train, test = dictionary_paragraphs(data)
    path = write_lines(folder / "train.txt", train)
    train_words, test_words = (sum(line.count(" ") + 1 for line in part) for part in (train, test))
    print(f"{train_words:,} training words, {test_words:,} held out")
    fitted = build_five_gram(path)  # also compiles the kernels, if this is their first use
    runs = [in_new_process(measure_build, path) for _ in range(2)]
    seconds, memory, ngrams = min(runs)
    print(f"seqprob, file to {ngrams:,} n-grams: {[round(run[0], 2) for run in runs]} s, {memory:.2f} GiB")
    scoring, scores = timed(lambda: fitted.log_prob(test), 5)
    print(f"seqprob, scoring: {scoring:.3f} s, {-scores.sum() / (test_words + len(test)):.5f} nats per token")

    if not (shutil.which("lmplz") and shutil.which("build_binary")):
        return print("lmplz and build_binary are not on PATH")
    arpa, binary = folder / "model.arpa", folder / "model.binary"
    options = ["-o", "5", "-S", "2G", "-T", folder, "--discount_fallback"]
    lmplz = ["lmplz", *options, "--text", path, "--arpa", arpa]
    peer, _ = timed(lambda: subprocess.run(lmplz, check=True, capture_output=True))
    print(f"lmplz: {peer:.2f} s; seqprob takes {seconds / peer:.2f} of that")
    peer, _ = timed(lambda: subprocess.run(["build_binary", arpa, binary], check=True, capture_output=True))
    print(f"build_binary: {peer:.2f} s")
    if not importlib.util.find_spec("kenlm"):
        return print("the kenlm module is not installed")
    import kenlm

    model = kenlm.Model(str(binary))
    peer, peer_scores = timed(lambda: list(map(model.score, test)), 5)
    nats = -math.fsum(peer_scores) * math.log(10) / (test_words + len(test))
    print(
        f"kenlm, scoring: {peer:.3f} s, {nats:.5f} nats per token; seqprob takes {scoring / peer:.2f} of that"
    )


def names(data, folder):
    train, test = ((data / f"{part}.txt").read_text().split() for part in ("train", "test"))
    tokens = sum(map(len, test)) + len(test)
    first, _ = timed(lambda: sp.NGram(n=4).fit(train).log_prob(test))
    seconds, _ = timed(lambda: sp.NGram(n=4).fit(train).log_prob(test), 5)
    print(f"seqprob, fit and score a 4-gram: {seconds * 1000:.1f} ms ({first * 1000:.1f} ms the first time)")
    sampling, _ = timed(lambda: sp.NGram(n=4).fit(train).sample(100_000, seed=0), 3)
    print(f"seqprob, fit and sample 100,000: {sampling:.2f} s")
    for n in range(2, 7):
        print(f"n={n}: {-sp.NGram(n).fit(train).log_prob(test).sum() / tokens:.4f} nats per token")

    if not importlib.util.find_spec("nltk"):
        return print("nltk is not installed")
    from nltk.lm import KneserNeyInterpolated
    from nltk.lm.preprocessing import padded_everygram_pipeline

    model = KneserNeyInterpolated(4)
    fitting, _ = timed(lambda: model.fit(*padded_everygram_pipeline(4, train)))
    padded = [("<s>", "<s>", "<s>", *name, "</s>") for name in test]
    scoring, _ = timed(
        lambda: [model.score(row[i], row[i - 3 : i]) for row in padded for i in range(3, len(row))]
    )
    peer = fitting + scoring
    print(
        f"nltk: {fitting:.1f} s and {scoring:.1f} s, {peer / seconds:.0f} times as long ({peer / first:.0f})"
    )


def ptb(data, folder):
    train, test = (sp.read(next(data.glob(f"{part}.txt*")), unit="word") for part in ("train", "test"))
    nats = -sp.NGram(n=5).fit(train).log_prob(test).sum() / (test.lengths + 1).sum()
    print(f"The 5-gram's test perplexity: {math.exp(nats):.2f}")


def measure_stages(path):
    """Seconds to read, fit and score, and the memory that they add, once libraries and kernels are loaded."""
    model = sp.NGram(n=5)
    sp.Corpus(["word " * 400] * 1000, unit="word")
    model.fit(["warm"]).log_prob(["warm" * 100] * 1000)
    before = peak_gibibytes()
    reading, corpus = timed(lambda: sp.read(path, unit="word"))
    fitting, fitted = timed(lambda: model.fit(corpus))
    scoring, _ = timed(lambda: fitted.log_prob(corpus))
    return reading + fitting + scoring, reading, fitting, scoring, peak_gibibytes() - before


def growth(data, folder):
    lines, _ = dictionary_paragraphs(data)
    paths = [write_lines(folder / f"{step}.txt", lines[::step]) for step in (10, 1)]
    small, large = (min(in_new_process(measure_stages, path) for _ in range(2)) for path in paths)
    print(f"{len(lines[::10]):,} and {len(lines):,} sequences")
    for stage, one, ten in zip(("all, s", "read, s", "fit, s", "score, s", "GiB"), small, large, strict=True):
        print(f"  {stage:<9}{one:7.3f}{ten:7.3f}  x{ten / one:.1f}")


def trees(data, folder):
    """Processor time for a context tree of depth 10 and its likeliest tree. Noise has the most contexts."""
    sp.ContextTree().fit(["warm" * 100]).contexts()
    for size, length in [(4, 10**5), (4, 10**6), (4, 10**7), (20, 10**5), (20, 10**6)]:
        symbols = np.random.default_rng(0).integers(size, size=length, dtype=np.uint8) + ord("a")
        corpus = sp.Corpus([symbols.tobytes().decode()], end=False)
        with limit_threads(1):
            began = time.process_time()
            fitted = sp.ContextTree(depth=10).fit(corpus)
            found = f"{len(fitted.contexts())} leaf, posterior {fitted.posterior:.3f}"
        print(f"{length:,} of {size} symbols: {time.process_time() - began:.2f} s; {found}")


def report(task, ours, plain):
    print(f"{task}: {ours * 1e3:.1f} ms against {plain * 1e3:.1f} ms, {plain / ours:.1f} times as fast")


def first_scoring(compile_from):
    """Seconds for a new process to score the shipped names, with compiled look-ups from this many tokens."""
    backoff.LOOKUPS_WORTH_COMPILING = compile_from
    corpus = sp.datasets.names()
    fitted = sp.NGram(n=4).fit(corpus)
    return timed(lambda: fitted.log_prob(corpus))[0]


def time_grouping(task, tokens, size):
    keys = tree.pair_keys(tokens[:-1], tokens[1:], size)
    ours, _ = timed(lambda: group_keys(keys.copy(), size**2), 3)
    plain, _ = timed(lambda: np.unique(keys, return_index=True, return_inverse=True, return_counts=True), 2)
    report(f"Grouping {len(keys):,} pairs of {task}, against np.unique", ours, plain)


def routines(data, folder):
    """Each routine that stands in for a library's, against that, on one thread."""
    from scipy.special import logsumexp

    train, test = (sp.Corpus(part, unit="word") for part in dictionary_paragraphs(data))
    fitted = sp.NGram(n=5).fit(train)
    size, held_out = len(fitted.vocabulary), encode(test, fitted.vocabulary)
    rng, weights = np.random.default_rng(0), np.full(3, 1 / 3)
    with limit_threads(1):
        time_grouping("words", encode(train, fitted.vocabulary).tokens, size)
        time_grouping("random bases", rng.integers(4, size=5_000_000), 4)

        ours, _ = timed(lambda: fitted.score_tokens(held_out), 3)
        limit = "LOOKUPS_WORTH_COMPILING"
        with mock.patch.object(backoff, limit, math.inf), mock.patch.object(tree, limit, math.inf):
            plain, _ = timed(lambda: fitted.score_tokens(held_out), 2)
        report(f"Scoring {len(held_out.tokens):,} tokens, against np.searchsorted", ours, plain)

        rows = [fitted.next_log_probs(fitted.start(10)) for _ in weights]
        ours, _ = timed(lambda: mixed(rows, weights), 3)
        plain, _ = timed(lambda: logsumexp(np.stack(rows), axis=0, b=weights[:, None, None]), 3)
        report(f"Mixing three tables of 10 x {size:,}, against scipy's logsumexp", ours, plain)
    ours, plain = (in_new_process(first_scoring, least) for least in (backoff.LOOKUPS_WORTH_COMPILING, 0))
    report("A first scoring of the names by numpy, against the compiled look-ups", ours, plain)


if __name__ == "__main__":
    benchmarks = {benchmark.__name__: benchmark for benchmark in (words, growth, routines, names, ptb, trees)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("benchmark", choices=benchmarks)
    parser.add_argument("--data", type=Path)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        benchmarks[arguments.benchmark](arguments.data, Path(scratch))

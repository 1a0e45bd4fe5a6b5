"""What a file shows of its sequences' ends: open cases, a cap on their length, and absorbing states."""

from dataclasses import replace
from functools import partial
from itertools import compress

import numpy as np

from seqprob.data.corpus import Corpus
from seqprob.data.observed import DAY
from seqprob.data.symbols import GAP
from seqprob.io.numbers import BadValue
from seqprob.io.pieces import folded
from seqprob.io.source import Source, nfc
from seqprob.io.times import parse_times
from seqprob.utils.arrays import offsets_of


def settled(source: Source, corpus: Corpus) -> Corpus:
    """The corpus with its cap or its absorbing states, as the options say or the data shows."""
    options = source.options
    if isinstance(options.finished, bool):
        corpus = corpus.with_finished(options.finished)
    corpus = _with_named_states(source, corpus)
    if options.until is not None and not corpus.end:
        corpus = corpus.observed_until(_moment(source, corpus), infer=False)
        corpus = corpus.replaced(step_names=corpus.step_names[: corpus.lengths.max()])
    corpus = corpus.settled(partial(source.note, aloud=True))
    return _filled(corpus) if corpus.step_names and corpus.absorbing and not corpus.end else corpus


def as_observed(source: Source, corpus: Corpus) -> Corpus:
    """The last steps of reading: `until`, `merge_repeats`, and which cases are still open."""
    options = source.options
    until = None if options.until is None else _moment(source, corpus)
    if until is not None and (later := np.sum(corpus.by_step["event_times"] > until)):
        source.note(f"Left out the {later:,} steps after {options.until} (--until).", aloud=True)
    corpus = settled(source, corpus)
    corpus = _merged(source, corpus) if options.merge_repeats else corpus
    if not corpus.end or (until is None and not _has_one_clock(corpus)):
        return corpus
    corpus = corpus.observed_until(until, infer=options.finished is None)
    if options.finished is None and (count := open_count(corpus)):
        source.note(
            f"About {count:,} of the {len(corpus):,} cases are probably still open, going by their silence "
            "since their last event. If all have ended, use --finished true; if a column says which have, "
            "--finished COLUMN=VALUE.",
            aloud=True,
        )
    return corpus


def open_count(corpus: Corpus) -> int:
    """The expected number of sequences of which more will come."""
    return round(np.nansum(1 - corpus.finished))


def _has_one_clock(corpus: Corpus) -> bool:
    """Whether the last time of all is when observation stopped. It is not if each case counts from 0."""
    if "event_times" not in corpus.by_step or corpus.times is None or len(corpus) < 2:
        return False
    return corpus.is_dated or bool(np.ptp(corpus.times[:, 0]))


def _moment(source: Source, corpus: Corpus) -> float:
    """`until` on the scale of the events' times."""
    text, options = str(source.options.until), source.options
    if "event_times" not in corpus.by_step:
        raise source.error("--until needs the time of each event, as a number or a date: use --time.")
    try:
        if not corpus.is_dated:
            return corpus.as_time(float(text))
        moment = parse_times([text], replace(options, time_format=None), ".")
        if moment.kind == "dates":
            return moment.values[0] / DAY
    except (BadValue, ValueError):
        pass
    kind = "a date, such as 2014-07-01" if corpus.is_dated else "a number"
    raise source.error(f"like the events' times, --until must be {kind}, not {text!r:.40}.")


def _with_named_states(source: Source, corpus: Corpus) -> Corpus:
    named = source.options.absorbing
    if named is None:
        return corpus
    spelled = {str(symbol): symbol for symbol in corpus.symbols}  # text cannot tell 4 from "4"
    if isinstance(named, str):
        named = [] if named == "none" else [named] if named in spelled else named.split(",")
    states = [spelled.get(name, name) for name in folded(source, [nfc(name.strip()) for name in named])]
    if source.is_later or source.folder:  # one file among several need not have them all
        left = corpus.exits(states) if source.is_later else {}
        states = [state for state in states if state in corpus.symbols and state not in left]
    return corpus.with_absorbing(states)


def _merged(source: Source, corpus: Corpus) -> Corpus:
    """The first step of each run of a symbol. Gaps all stay, since they may hide any symbols."""
    is_gap = np.array([symbol is GAP for symbol in corpus.symbols], dtype=bool)[corpus.codes]
    kept = (np.diff(corpus.codes, prepend=-1) != 0) | (corpus.positions == 0) | is_gap
    source.note(f"Merged {np.sum(~kept):,} immediate repeats into the symbol before them.", aloud=True)
    steps = {name: values[kept] for name, values in corpus.by_step.items() if name != "covariates"}
    marks = np.split(kept, corpus.offsets[1:-1])
    paths = {
        name: [(*compress(path, own), *path[len(own) :]) for path, own in zip(each, marks, strict=True)]
        for name, each in corpus.paths.items()
    }
    corpus = corpus.replaced(paths=paths or None)
    return corpus.with_steps(offsets_of(corpus.totals(kept).astype(np.int64)), **steps).replaced(
        step_names=()
    )


def _filled(panel: Corpus) -> Corpus:
    """The rows that stop in an absorbing state, continued in it to the last wave."""
    is_absorbing = np.array([symbol in panel.absorbing for symbol in panel.symbols])
    rows = np.flatnonzero(panel.lengths)
    rows, lengths = rows[is_absorbing[panel.codes[panel.offsets[rows + 1] - 1]]], panel.lengths.copy()
    lengths[rows] = len(panel.step_names)
    offsets = offsets_of(lengths)
    waves = np.arange(offsets[-1]) - np.repeat(offsets[:-1], lengths)
    old = np.repeat(panel.offsets[:-1], lengths) + np.minimum(waves, np.repeat(panel.lengths - 1, lengths))
    steps = {name: values[old] for name, values in panel.by_step.items() if name != "covariates"}
    if "event_times" in steps:
        steps["event_times"] = panel.by_step["event_times"][panel.offsets[panel.lengths.argmax()] + waves]
    return panel.with_steps(offsets, **steps)

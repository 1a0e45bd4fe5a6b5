"""A study under way: which models have run on which folds and seeds, and the results that they add up to."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from seqprob.distribution import SequenceDistribution
from seqprob.model import Model, spelled
from seqprob.models.combining.mixture import Mixture, MixtureDistribution, mixing_weights
from seqprob.study import evidence, record
from seqprob.study.entry import Contender, Entry, Job
from seqprob.study.fingerprint import fingerprint
from seqprob.study.lineup import Skipped
from seqprob.study.parts import Parts
from seqprob.study.results import Results
from seqprob.study.runner import run_jobs
from seqprob.study.store import Store
from seqprob.study.table import first_error, ranking, score_table
from seqprob.study.verdict import verdict

BLEND = "blend"
LEAST_BLEND_WEIGHT = 0.01  # a lighter member slows the blend and adds nothing

Run = tuple[int, int]  # (repeat, fold)


class Contest:
    def __init__(
        self,
        folds: Sequence[Parts],
        seed: int,
        repeats: int,
        threads: int,
        store: Store | None,
        n_jobs: int | None,
        scheduler: str | None,
    ) -> None:
        self.folds, self.seed, self.repeats, self.threads = folds, int(seed), repeats, int(threads)
        self.store, self.n_jobs, self.scheduler = store, n_jobs, scheduler
        self.data = record.describe_folds(folds)
        self.versions = record.versions()
        self.models: dict[str, Contender | Skipped] = {}
        self.keys: dict[tuple[str, Run], str] = {}
        self.entries: dict[tuple[str, Run], Entry] = {}
        self.blend: str | None = None

    def enter(self, models: Mapping[str, Contender | Skipped]) -> None:
        self.models |= models
        plans = {}
        for name, model in models.items():
            for run in self._runs():
                if isinstance(model, Skipped):
                    self.entries[name, run] = Entry(error=f"skipped: {model.reason}")
                else:
                    plans[name, run] = model, model
        self._run(plans)

    def enter_blend(self) -> None:
        """Mix the models that are fitted so far, with weights from each run's validation data."""
        finished = [name for name in self.models if first_error(self._entries_of(name)) is None]
        if len(finished) < 2:
            return
        plans = {}
        for run in self._runs():
            entries = [self.entries[name, run] for name in finished]
            weights = mixing_weights(
                [e.valid_scores for e in entries], self.folds[run[1]].valid.token_weights
            )
            members = [name for name, w in zip(finished, weights, strict=True) if w >= LEAST_BLEND_WEIGHT]
            blend = Mixture([fitted for name in members if (fitted := self.entries[name, run].fitted)])
            plans[BLEND, run] = blend, [self.keys[name, run] for name in members]
        self.models[BLEND], self.blend = plans[BLEND, (0, 0)][0], BLEND
        self._run(plans)

    def _run(self, plans: Mapping[tuple[str, Run], tuple[Contender, Any]]) -> None:
        """Each plan is a model, and what stands for it in the key of its fit."""
        jobs = {}
        for (name, (repeat, fold)), (model, identity) in plans.items():
            job = Job(model, self.folds[fold], self.seed + repeat, self.threads, repeat == fold == 0)
            conditions = [self.data[fold], job.seed, job.threads, job.in_depth, self.versions]
            key = self.keys[name, (repeat, fold)] = fingerprint([identity, conditions])[:32]
            jobs[key] = name, job
        done = run_jobs(jobs, self.store, self.n_jobs, self.scheduler)
        self.entries |= {place: done[self.keys[place]] for place in plans}

    def _runs(self) -> Iterator[Run]:
        return ((repeat, fold) for repeat in range(self.repeats) for fold in range(len(self.folds)))

    def _entries_of(self, name: str) -> list[list[Entry]]:
        return [[self.entries[name, (r, f)] for f in range(len(self.folds))] for r in range(self.repeats)]

    def results(self, options: Mapping[str, Any], notes: Sequence[str]) -> Results:
        runs = {name: self._entries_of(name) for name in self.models}
        table = ranking(runs, self.folds)
        shown = {str(name): runs[name][0][0] for name in table.index[table["error"].isna()]}
        scores = score_table({name: runs[name] for name in shown}, self.folds)
        fitted = {name: entry.fitted for name, entry in shown.items() if entry.fitted}
        blends = _blends(fitted)
        rivals = [name for name in shown if name not in blends and table["holdout_ll"][name] > -math.inf]
        parts = self.folds[0]
        blind = [name for name in fitted if parts.test.given is not None and not fitted[name].conditional]
        models = {
            name: {
                "settings": None if isinstance(model, Skipped) else spelled(model),
                "chosen": fitted[name].details.settings if name in fitted else None,
                "key": self.keys[name, (0, 0)] if name in fitted else None,
            }
            for name, model in self.models.items()
        }
        return Results(
            table=table,
            scores=scores,
            verdict=verdict(table, len(scores), str(scores.index.name), blends, blind),
            notes=[*notes, *self._notes(shown)],
            samples=evidence.samples(shown, parts),
            evidence=evidence.evidence(shown, parts, rivals) if shown else {},
            run=record.run_record(parts, {**options, "models": models}, self.data),
            fitted={name: self._with_reading(name, fitted[name], options["reading"]) for name in fitted},
        )

    def _with_reading(self, name: str, fitted: Any, reading: Mapping[str, Any]) -> Any:
        return fitted.annotated(reading=reading) if isinstance(self.models[name], Model) else fitted

    def _notes(self, shown: Mapping[str, Entry]) -> Iterator[str]:
        for name, entry in shown.items():
            yield from (f"{name}: {warning}" for warning in entry.warnings)
        if self.blend and self.blend in shown:
            blend: Any = shown[self.blend].fitted
            names = {entry.fitted.details.settings: name for name, entry in shown.items() if entry.fitted}
            members = sorted(
                zip(blend.weights, (names[c.details.settings] for c in blend.components), strict=True)
            )
            listed = ", ".join(f"{name} {weight:.0%}" for weight, name in reversed(members))
            yield f"The blend mixes next-symbol probabilities, with weights set on validation data: {listed}."


def _blends(fitted: Mapping[str, SequenceDistribution]) -> list[str]:
    """The rows that only mix other rows."""
    rows = {distribution.details.settings for distribution in fitted.values()}
    return [
        name
        for name, mixture in fitted.items()
        if isinstance(mixture, MixtureDistribution)
        and all(component.details.settings in rows for component in mixture.components)
    ]

"""Show how far a study has come: a table that fills in on a terminal, and elsewhere a line a model."""

import sys
import threading
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from datetime import timedelta
from typing import Any, NamedTuple

from seqprob.compare.plan import Plan
from seqprob.compare.rows import OUT_OF_TIME, Row
from seqprob.utils.text import listed, visible

QUIET_SECONDS = 20  # a study that is over by then prints no lines, unless it has a watcher
LONG_SECONDS = 90


class Watcher(NamedTuple):
    """What the command does with each part of a study's answer, as soon as that is known."""

    explanation: Callable[[Any], None]
    line: Callable[[str], None]  # on a row that has ended
    results: Callable[[Any], None]  # before the report is written


WATCHER: ContextVar[Watcher | None] = ContextVar("watcher", default=None)


@contextmanager
def watching(watcher: Watcher) -> Iterator[None]:
    token = WATCHER.set(watcher)
    try:
        yield
    finally:
        WATCHER.reset(token)


class Progress:
    """Of one study, whose jobs come in several rounds."""

    def __init__(self, plan: Plan) -> None:
        self.plan, self.began = plan, time.monotonic()
        self._losses: dict[str, float] = {}  # of the finished rows, on the test data
        self._waiting: Collection[str] = ()
        self._live: Any = None
        self._held: list[str] = []
        self._lock = threading.Lock()

    def announce_estimate(self, costs: Sequence[float], workers: int) -> None:
        """Say how long fits of these many seconds will take, if that is long."""
        if sum(costs) > LONG_SECONDS and (seconds := max(*costs, sum(costs) / workers)) > LONG_SECONDS:
            self._held.append(
                f"These fits may take about {_roughly(seconds)}; that is a rough guess. To shorten them, set "
                "max_seconds (--max-seconds), lower effort (--effort), or name fewer models."
            )
            self._print_held()

    @contextmanager
    def round(self, waiting: Collection[str]) -> Iterator[None]:
        """`waiting` has the names of what is being fitted. The caller removes each as it ends."""
        self._waiting = waiting
        # The quick models' lines must not wait for a slow one to end.
        timer = threading.Timer(self.began + QUIET_SECONDS - time.monotonic(), self._print_held)
        timer.start()
        try:
            if sys.stderr.isatty():
                self._show_table()
            yield
        finally:
            timer.cancel()
            timer.join()
            self._hide_table()

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Take the table off the terminal, so that what is printed stays above it."""
        is_shown = self._live is not None
        self._hide_table()
        yield
        if is_shown:
            self._show_table()

    def _show_table(self) -> None:
        """A new display each time: an old one would wipe as many lines as it last had."""
        from rich.console import Console
        from rich.live import Live

        screen = Console(stderr=True, markup=False, emoji=False, highlight=False)
        self._live = Live(console=screen, get_renderable=self._table, transient=True, redirect_stdout=False)
        self._live.start()

    def _hide_table(self) -> None:
        if self._live:
            self._live.stop()
        self._live = None

    def finished(self, row: Row) -> None:
        test, name = self.plan.test, visible(row.name)
        if row.error is None:
            loss = test.nats(test.aligned([fit.test_scores for fit in row.by_fold]))
            self._losses = self._losses | {name: loss}  # a new one, since the table's thread reads it
            outcome = f"is fitted: {loss:.3f} nats per token"
        else:
            outcome = "ran out of time" if row.error == OUT_OF_TIME else "failed"
        line = f"[{self._elapsed()}] {name} {outcome}."
        if (watcher := WATCHER.get()) and not (self._live and sys.stdout.isatty()):
            watcher.line(line)
        elif not self._live:
            with self._lock:
                self._held.append(f"{line} Waiting for {self._rest()}." if self._waiting else line)
            if time.monotonic() - self.began >= QUIET_SECONDS:
                self._print_held()

    def _elapsed(self) -> timedelta:
        return timedelta(seconds=int(time.monotonic() - self.began))

    def _rest(self) -> str:
        names = [*map(visible, list(self._waiting))]
        return listed(names) if 0 < len(names) <= 3 else f"{len(names)} more"

    def _table(self) -> str:
        ranked = sorted(self._losses.items(), key=lambda row: row[1])
        lines = [f"{loss:10.3f}  {name:.60}" for name, loss in ranked]
        heading = ["Nats/token  Model, best so far first"] if lines else []
        return "\n".join([*heading, *lines, f"[{self._elapsed()}] Waiting for {self._rest():.56}."])

    def _print_held(self) -> None:
        with self._lock, suppress(OSError):  # a log that is full or closed must not cost the study
            while self._held:
                print(self._held.pop(0), file=sys.stderr, flush=True)


def _roughly(seconds: float) -> str:
    size, unit = (seconds / 60, "minutes") if seconds < 90 * 60 else (seconds / 3600, "hours")
    return f"{max(float(f'{size:.1g}'), 2):,.0f} {unit}"

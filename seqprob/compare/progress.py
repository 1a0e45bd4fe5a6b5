"""Show on standard error how far a study has come: a bar on a terminal, and elsewhere a line a model."""

import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from datetime import timedelta

from seqprob.compare.rows import OUT_OF_TIME, Fit
from seqprob.utils.text import listed, visible

QUIET_SECONDS = 20  # a study that is over by then prints no lines
LONG_SECONDS = 90

Show = Callable[[Mapping[str, Fit]], None]  # takes the fits so far, by key


class Progress:
    """Of one study, whose jobs come in several rounds."""

    def __init__(self) -> None:
        self.began = time.monotonic()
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

    def round(self, names: Mapping[str, str], stored: Mapping[str, Fit]) -> AbstractContextManager[Show]:
        """`names` has each job's model, by key. Call what this yields whenever a job ends."""
        return _bar(names, stored) if sys.stderr.isatty() else self._lines(names, stored)

    @contextmanager
    def _lines(self, names: Mapping[str, str], stored: Mapping[str, Fit]) -> Iterator[Show]:
        waiting = _waiting(names, stored)

        def show(fits: Mapping[str, Fit]) -> None:
            nonlocal waiting
            before, waiting = waiting, _waiting(names, fits)
            seconds = time.monotonic() - self.began
            others = listed([*map(visible, waiting)]) if 0 < len(waiting) <= 3 else f"{len(waiting)} more"
            rest = f" Waiting for {others}." if waiting else ""
            for name in (name for name in before if name not in waiting):
                errors = {fit.error for key, fit in fits.items() if names[key] == name} - {None}
                outcome = "ran out of time" if OUT_OF_TIME in errors else "failed" if errors else "is fitted"
                with self._lock:
                    self._held.append(f"[{timedelta(seconds=int(seconds))}] {visible(name)} {outcome}.{rest}")
            if seconds >= QUIET_SECONDS:
                self._print_held()

        # The quick models' lines must not wait for a slow one to end.
        timer = threading.Timer(self.began + QUIET_SECONDS - time.monotonic(), self._print_held)
        timer.start()
        try:
            yield show
        finally:
            timer.cancel()
            timer.join()

    def _print_held(self) -> None:
        with self._lock, suppress(OSError):  # a log that is full or closed must not cost the study
            while self._held:
                print(self._held.pop(0), file=sys.stderr, flush=True)


def _roughly(seconds: float) -> str:
    size, unit = (seconds / 60, "minutes") if seconds < 90 * 60 else (seconds / 3600, "hours")
    return f"{max(float(f'{size:.1g}'), 2):,.0f} {unit}"


def _waiting(names: Mapping[str, str], fits: Mapping[str, Fit]) -> list[str]:
    return list(dict.fromkeys(name for key, name in names.items() if key not in fits))


@contextmanager
def _bar(names: Mapping[str, str], stored: Mapping[str, Fit]) -> Iterator[Show]:
    from rich import progress
    from rich.console import Console

    columns = progress.BarColumn(20), progress.MofNCompleteColumn(), progress.TimeElapsedColumn()
    text = progress.TextColumn("{task.description}", markup=False)
    with progress.Progress(*columns, text, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("", total=len(names))

        def show(fits: Mapping[str, Fit]) -> None:
            waiting = ", ".join(map(visible, _waiting(names, fits)))
            bar.update(task, completed=len(fits), description=f"fitting {waiting:.38}")

        show(stored)
        yield show

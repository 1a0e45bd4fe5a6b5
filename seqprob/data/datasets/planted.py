"""A generated event log and a generated panel, whose causes are known.

A cause multiplies the weight of one transition, so its factor is exactly the odds ratio of that transition.
Every draw comes from `random.Random.random`, whose stream Python keeps the same between versions.
"""

import datetime
import os
from contextlib import ExitStack
from pathlib import Path
from random import Random
from typing import Any

from seqprob.data.corpus import Corpus
from seqprob.utils.errors import SeqprobError
from seqprob.utils.validation import check_int

# The weight of each next step, before any cause acts.
ACTIVITIES: dict[str, dict[str, float]] = {
    "Open": {"Triage": 1},
    "Triage": {"Investigate": 6, "Escalate": 2, "Resolve": 2},
    "Escalate": {"Investigate": 1},
    "Investigate": {"Ask customer": 4, "Resolve": 6},
    "Ask customer": {"Investigate": 8, "Close": 2},
    "Resolve": {"Close": 9, "Reopen": 1},
    "Reopen": {"Investigate": 1},
}
FIRST_STATES: dict[str, float] = {"education": 16, "employed": 3, "unemployed": 1}
STATES: dict[str, dict[str, float]] = {
    "education": {"education": 65, "employed": 25, "unemployed": 10},
    "employed": {"education": 3, "employed": 93, "unemployed": 4},
    "unemployed": {"education": 5, "employed": 45, "unemployed": 50},
}
AGES = range(16, 28)
UNOBSERVED_SHARE = 0.02


def tickets(path: str | os.PathLike[str] | None = None, *, n: int = 1000, seed: int = 0) -> Corpus:
    """The generated event log of a help desk, with planted causes.

    Each ticket runs from Open to Close, and has the covariates `priority` (normal or urgent) and `channel`
    (email or phone). These alone decide the next activity:

    - `previous`: the activity before it.
    - `priority`: an urgent ticket has 4 times the odds of Escalate after Triage.
    - `seen`: once Escalate has occurred, a ticket has 8 times the odds of Reopen after Resolve.

    `channel` has no effect, and the times only order the events.

    Args:
        path: Where to write the log as a CSV file too, with an event in each row; None writes nothing.
            A file that is there with other content is refused.
            `read(path, id="case", symbol="activity", time="time", covariates="priority,channel")` gives
            the same corpus.
        n: The number of tickets.
        seed: Fixes the data, on any machine.

    Examples:
        >>> import seqprob as sp
        >>> log = sp.datasets.tickets()
        >>> len(log), log[0]
        (1000, ['Open', 'Triage', 'Escalate', 'Investigate', 'Resolve', 'Close'])
        >>> print(log.given[0])
        priority=urgent, channel=phone
    """
    random, rows = _random(n, seed), []
    opened = datetime.datetime(2024, 1, 1)
    for number in range(1, n + 1):
        covariates = {
            "priority": _choose({"normal": 6, "urgent": 4}, random),
            "channel": _choose({"email": 1, "phone": 1}, random),
        }
        time = opened = opened + _wait(random)
        for activity in _ticket(covariates["priority"], random):
            rows.append({"case": f"T{number:04}", "activity": activity, "time": str(time), **covariates})
            time += _wait(random)
    rows.sort(key=lambda row: row["time"])
    return _as_corpus(rows, path, id="case", symbol="activity", time="time", covariates="priority,channel")


def careers(path: str | os.PathLike[str] | None = None, *, n: int = 1000, seed: int = 0) -> Corpus:
    """A generated yearly panel from age 16 to 27, with planted causes and some unobserved years.

    The states are education, employed and unemployed, and the covariates are `grades` (average or top) and
    `region` (north or south). These alone decide the next state:

    - `previous`: the state of the year before.
    - `position`: in a recession at age 24, the odds of going from employed to unemployed are 4 times as high.
    - `duration`: after one to three years of employment, the odds of becoming unemployed are 6 times as high
      as after more.
    - `grades`: top grades give 3 times the odds of staying in education.

    `region` has no effect. After the first year, each cell is unobserved with a chance of 2%.

    Args:
        path: Where to write the panel as a CSV file too, with a career in each row; None writes nothing.
            A file that is there with other content is refused.
            `read(path, id="id", columns="age16:age27", covariates="grades,region", gaps="NA")` gives the
            same corpus.
        n: The number of careers.
        seed: Fixes the data, on any machine.
    """
    random, rows = _random(n, seed), []
    for number in range(1, n + 1):
        row = {
            "id": str(number),
            "grades": _choose({"average": 6, "top": 4}, random),
            "region": _choose({"north": 1, "south": 1}, random),
        }
        for age, state in zip(AGES, _career(row["grades"], random), strict=True):
            is_unobserved = age > AGES[0] and random.random() < UNOBSERVED_SHARE
            row[f"age{age}"] = "NA" if is_unobserved else state
        rows.append(row)
    return _as_corpus(rows, path, id="id", columns="age16:age27", covariates="grades,region", gaps="NA")


def _ticket(priority: str, random: Random) -> list[str]:
    activities = ["Open"]
    while (previous := activities[-1]) != "Close":
        weights = dict(ACTIVITIES[previous])
        if previous == "Triage" and priority == "urgent":
            weights["Escalate"] *= 4
        if previous == "Resolve" and "Escalate" in activities:
            weights["Reopen"] *= 8
        activities.append(_choose(weights, random))
    return activities


def _career(grades: str, random: Random) -> list[str]:
    states = [_choose(FIRST_STATES, random)]
    for age in AGES[1:]:
        previous = states[-1]
        weights = dict(STATES[previous])
        if previous == "employed" and age == 24:
            weights["unemployed"] *= 4
        if previous == "education" and grades == "top":
            weights["education"] *= 3
        if previous == "employed" and states[-4:] != ["employed"] * 4:
            weights["unemployed"] *= 6
        states.append(_choose(weights, random))
    return states


def _random(n: int, seed: int) -> Random:
    check_int("n", n)
    check_int("seed", seed, 0)
    return Random(int(seed))


def _choose(weights: dict[str, float], random: Random) -> str:
    return random.choices(list(weights), list(weights.values()))[0]


def _wait(random: Random) -> datetime.timedelta:
    """From a minute to ten hours."""
    return datetime.timedelta(minutes=1 + int(600 * random.random()))


def _as_corpus(rows: list[dict[str, str]], path: str | os.PathLike[str] | None, **options: Any) -> Corpus:
    """Read the table as its file would be read, and write that file if there is a `path`."""
    import pandas as pd

    frame = pd.DataFrame(rows)
    if path is not None:
        if not isinstance(path, str | os.PathLike):
            raise SeqprobError(f"path must be the name of a file, not {path!r:.40}. For a size, use n=.")
        _write_new(Path(os.path.expanduser(path)), frame.to_csv(index=False, lineterminator="\n").encode())
    return Corpus.from_frame(frame, **options)


def _write_new(path: Path, content: bytes) -> None:
    """The path is easily mistaken for that of a file to read, so a file that is there is never replaced."""
    with ExitStack() as undo:
        try:
            if path.is_file() and path.stat().st_size == len(content) and path.read_bytes() == content:
                return
            with path.open("xb") as file:
                undo.callback(path.unlink)  # half a file would be refused the next time
                file.write(content)
        except FileExistsError:
            raise SeqprobError(
                f"{path} exists, and the generated data would replace it. Choose another name, or move it. "
                "To read a file of your own, use seqprob.read."
            ) from None
        except (OSError, ValueError) as error:
            raise SeqprobError(f"Cannot write {path}: {getattr(error, 'strerror', error)}.") from None
        undo.pop_all()

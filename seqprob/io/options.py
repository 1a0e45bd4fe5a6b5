"""The options of `read`, defined once: the command derives its flags from these fields."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from difflib import get_close_matches
from numbers import Integral
from typing import Any, NamedTuple

from seqprob.data.changing import MOST_LAG
from seqprob.data.symbols import token_of, token_unit
from seqprob.utils.errors import SeqprobError
from seqprob.utils.validation import check_choice, check_flag, check_int, check_limit

TIER_FORMATS = ("textgrid", "elan")
TABLE_FORMATS = ("csv", "tsv", "excel", "parquet", "feather", "stata", "spss", "jsonl", "xes", *TIER_FORMATS)
TEXT_FORMATS = ("lines", "text", "paragraphs")
RESIDUE_FORMATS = ("fasta", "fastq", "stockholm")
FORMATS = (*TEXT_FORMATS, *TABLE_FORMATS, *RESIDUE_FORMATS, "pautomac", "abbadingo", "conllu", "npz")
UNITS = ("char", "word", "label")

LAYOUTS = ("column", "columns", "symbol")
LIST_OPTIONS = ("columns", "symbol", "id", "time", "spells", "keep", "covariates", "categories")
COLUMN_OPTIONS = ("column", *LIST_OPTIONS, "weight", "group", "where")
_LISTS = (*LIST_OPTIONS, "gaps", "absorbing")


class Condition(NamedTuple):
    column: str
    values: list[str]
    is_wanted: bool  # False for !=


def _option(help: str, default: Any = None, choices: Sequence[str] = ()) -> Any:
    return field(default=default, metadata={"help": help, "choices": tuple(choices)})


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """How a file becomes a corpus. `read` explains each field; the texts here are the flags' short help."""

    format: str | None = _option(
        "Kind of file. Default: by extension or content, else lines.", choices=FORMATS
    )
    encoding: str | None = _option("Text encoding, such as cp1252. Default: UTF-8, or the byte-order mark's.")
    unit: str | None = _option("What one symbol of a line or cell is. Default: char.", choices=UNITS)
    token: str | None = _option("Regular expression for one symbol, or smiles. It must match all the text.")
    separator: str | None = _option("Split each line or cell into symbols here, as '>' does in home>cart.")
    lowercase: bool = _option("Fold symbols and text inputs to lower case.", False)
    verbatim: bool = _option("Read as typed: keep blank lines, spaces, and what looks like a mistake.", False)
    merge_repeats: bool = _option("Read a run of one symbol as that symbol once.", False)
    end: bool | None = _option("Whether sequences have an end. Default: not panels, text, labels or tags.")
    finished: str | Mapping[str, Any] | bool | None = _option(
        "Which sequences have ended: a condition such as status=closed, or true for all. Default: by silence."
    )
    until: str | None = _option("Time to which a log was observed; later events go. Default: its last time.")
    absorbing: str | Sequence[str] | None = _option(
        "States that are never left, such as dead, or none. Default: those that the data shows."
    )
    column: str | None = _option("Column that holds a whole sequence in each row.")
    columns: str | Sequence[str] | None = _option(
        "A panel's steps: a,b,c; a range a15:a30 by place or a15..a30 by number; a pattern 'a*'; channels "
        "joined as 'job*+home*'; or '#2:' for the rest of each row."
    )
    symbol: str | Sequence[str] | None = _option(
        "An event log's column of symbols, one event a row. Several are joined."
    )
    id: str | Sequence[str] | None = _option(
        "Column that names each sequence: an event log's case. Several are joined."
    )
    time: str | Sequence[str] | None = _option(
        "Column of times or numbers, or date,clock. It orders each case's events."
    )
    spells: str | Sequence[str] | None = _option(
        "Columns begin,end: a row's symbol lasts from the one step to the other."
    )
    session_gap: str | None = _option("Start a new sequence after a longer pause than this, such as 30min.")
    where: str | Mapping[str, Any] | None = _option(
        "Keep only some rows: a=x, a!=x, 'a=x|y', or several with commas."
    )
    header: bool | None = _option("Whether a table's first row has names. Without, columns are '#1', '#2'.")
    weight: str | None = _option("Column of weights.")
    weight_kind: str | None = _option(
        "Weights are counts (frequency, the default) or survey weights.", choices=("frequency", "sampling")
    )
    group: str | None = _option("Column whose equal values stay on one side of a split.")
    keep: str | Sequence[str] | None = _option("Columns to carry along: a,b,c or a range a:c.")
    given: str | None = _option("Each sequence's input: a column of a table, or else an aligned file.")
    given_unit: str | None = _option(
        "What one symbol of an input is. Default: as for the sequences.", choices=UNITS
    )
    covariates: str | Sequence[str] | None = _option(
        "Columns of facts such as sex or age: a,b,c or a range a:c. One may change from row to row, or have "
        "a column for each step, as in 'married*'."
    )
    lag: int | None = _option(
        "How many steps old a changing covariate's value is. Default: 1, the step before."
    )
    categories: str | Sequence[str] | None = _option(
        "Those covariates that hold numbers but are categories, such as a region's code."
    )
    missing: str | None = _option("Symbol that stands for an empty cell of a panel or an event log.")
    gaps: str | Sequence[str] | None = _option(
        "Marks that mean 'not observed', such as NA or '%,*'. Empty cells are then gaps too."
    )
    delimiter: str | None = _option("Character between a table's cells. Default: the one in its header.")
    sheet: str | None = _option("Name of an Excel sheet. Default: the first that has the columns.")
    decimal: str | None = _option("Decimal mark, where a number such as 1,234 leaves doubt.", choices=".,")
    date_order: str | None = _option(
        "Order of day, month and year, where 03/04/2020 leaves doubt.", choices=("dmy", "mdy", "ymd")
    )
    time_format: str | None = _option("The times' form in strptime's codes, such as '%d/%m/%Y %H:%M'.")

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> ReadOptions:
        """From keywords, in which `None` and the empty string stand for an option that is not set."""
        known = [option.name for option in fields(cls)]
        if unknown := options.keys() - known:
            name = min(unknown)
            close = get_close_matches(name, known, 1)
            hint = f"Did you mean {close[0]}?" if close else f"The options are {', '.join(known)}."
            raise SeqprobError(f"There is no reading option {name!r}. {hint}")
        plain = {name: _plain(name, value) for name, value in options.items()}
        if (token := plain.pop("token", None)) not in (None, ""):  # from here on it is one more unit
            if plain.get("unit") or plain.get("separator"):
                raise SeqprobError("--token, --unit and --separator each say what a symbol is; use one.")
            plain["unit"] = token_unit(token)
        return cls(**{name: value for name, value in plain.items() if value not in (None, "", [])})

    def __post_init__(self) -> None:
        for option in fields(self):
            name, value = option.name, getattr(self, option.name)
            if value is None:
                continue
            if name in ("unit", "given_unit") and token_of(value):
                continue
            if option.metadata["choices"]:
                check_choice(name, value, option.metadata["choices"])
            elif name in ("lowercase", "verbatim", "merge_repeats", "end", "header"):
                check_flag(name, value)
            elif name == "lag":
                check_int(name, value, 0)
                check_limit(name, value, MOST_LAG, "steps", "Lower it.")
            elif name in ("where", "finished"):
                conditions(value, name)
            elif not isinstance(value, str) and not (name in _LISTS and isinstance(value, list)):
                raise SeqprobError(f"{name} must be a string, not {value!r:.40}.")
        if len(layouts := self.among(LAYOUTS)) > 1:
            raise SeqprobError(f"{flags(layouts)} describe different layouts of a table; use one of them.")
        if self.separator and self.unit:
            raise SeqprobError("--unit and --separator both say what a symbol is; use one of them.")
        if self.given and self.covariates:
            raise SeqprobError(
                "--given and --covariates are two kinds of input; list a category among --covariates."
            )
        if self.categories and not self.covariates:
            raise SeqprobError("--categories names some of the covariates; list them in --covariates too.")
        if self.spells and not self.symbol:
            raise SeqprobError("--spells needs --symbol, the column of each spell's state.")
        if self.session_gap and self.among(("column", "columns", "spells")):
            raise SeqprobError("--session-gap is for event logs, with --symbol and --time.")
        if self.gaps and self.unit == "label":
            raise SeqprobError("A label cannot be a gap. Leave out --gaps, and drop such rows with --where.")
        if self.delimiter and (len(self.delimiter) > 1 or self.delimiter in '"\r\n'):
            raise SeqprobError(f"delimiter must be one character, such as ';', not {self.delimiter!r}.")

    def among(self, names: Sequence[str]) -> list[str]:
        """Those of these options that are set."""
        return [name for name in names if getattr(self, name) is not None]

    def chosen(self) -> dict[str, Any]:
        """The options that differ from their defaults."""
        return {f.name: getattr(self, f.name) for f in fields(self) if getattr(self, f.name) is not f.default}


def gap_marks(gaps: str | Sequence[str]) -> list[str]:
    if not isinstance(gaps, str):
        return list(gaps)
    return [mark.strip() or mark for mark in gaps.split(",") if mark] or [","]


def conditions(where: str | Mapping[str, Any] | bool | None, option: str = "where") -> list[Condition]:
    if where is None or (option == "finished" and isinstance(where, bool)):
        return []
    if isinstance(where, Mapping):
        return [Condition(name, values, True) for name, values in where.items()]
    # A value may hold commas, so only a comma before a name and its = separates two conditions.
    found = [re.fullmatch(r"(.+?)(!?)==?(.*)", part) for part in re.split(r",(?=[^,=]+=)", str(where))]
    if not all(found):
        raise SeqprobError(f"--{option} is COLUMN=VALUE or COLUMN!=VALUE, not {where!r:.60}.")
    return [
        Condition(match[1].strip(), [value.strip() for value in match[3].split("|")], not match[2])
        for match in filter(None, found)
    ]


def flags(names: Sequence[str]) -> str:
    return " and ".join(f"--{name.replace('_', '-')}" for name in names)


def _plain(name: str, value: Any) -> Any:
    """The option as JSON can hold it. A DataFrame's columns may be numbers, listed by an Index."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if name == "finished" and str(value).lower() in ("true", "false"):
        return str(value).lower() == "true"
    if name == "lag" and str(value).isdecimal():
        return int(value)
    if name in ("until", "session_gap") and value is not None:
        return str(value)
    if name in ("where", "finished") and isinstance(value, Mapping):
        listed = {str(key): _plain("gaps", each) for key, each in value.items()}
        return {key: each if isinstance(each, list) else [str(each)] for key, each in listed.items()} or None
    if name in _LISTS and isinstance(value, Iterable) and not isinstance(value, str):
        return [str(item) for item in value] or ("none" if name == "absorbing" else [])
    if name in (*COLUMN_OPTIONS, "given", "gaps", "absorbing") and isinstance(value, Integral):
        return str(value)
    if name in ("delimiter", "separator") and value == "\\t":  # a tab is hard to type in a shell
        return "\t"
    return value

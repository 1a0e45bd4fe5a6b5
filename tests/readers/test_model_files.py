"""Cut-off, altered, foreign and newer model files; failed saves; and round trips."""

import io
import json
import os
import pickle
import random
import subprocess
import sys
import zipfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

import seqprob as sp
from seqprob.io import model_file

DATA = ["ab", "ab", "cb", "abc"]
MODELS = [sp.Empirical(), sp.Markov(order=2), sp.NGram(n=3), sp.Mixture([sp.Markov(), sp.NGram(n=2)])]


@pytest.fixture
def path(tmp_path):
    sp.NGram(n=2).fit(DATA).save(tmp_path / "m.seqprob")
    return tmp_path / "m.seqprob"


def rezip(path, changes, compression=zipfile.ZIP_DEFLATED):
    """Replace members, as an archiver would: with a valid CRC."""
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, data in members.items():
            archive.writestr(name, changes[name](data) if name in changes else data)


def test_symbols_that_look_alike_survive(tmp_path):
    symbols = [1, "1", "é", "<s>", "\u00a0"]
    fitted = sp.Markov().fit([symbols])
    fitted.save(tmp_path / "m")
    loaded = sp.load(tmp_path / "m")
    assert loaded.vocabulary == fitted.vocabulary
    assert len(loaded.vocabulary.symbols) == 5


def test_the_file_is_json_and_npy_and_the_same_every_time(path, tmp_path):
    sp.load(path).save(tmp_path / "again")
    assert (tmp_path / "again").read_bytes() == path.read_bytes()
    with zipfile.ZipFile(path) as archive:
        assert {Path(name).suffix for name in archive.namelist()} == {".json", ".npy"}
    rezip(path, {})
    assert sp.load(path).log_prob("ab") == sp.NGram(n=2).fit(DATA).log_prob("ab")


def test_a_file_cut_off_anywhere(path):
    whole = path.read_bytes()
    for size in [*range(2, len(whole), 23), len(whole) - 1]:
        path.write_bytes(whole[:size])
        with pytest.raises(sp.SeqprobError, match="cut off"):
            sp.load(path)


def test_a_changed_byte_is_refused_or_changes_nothing(path):
    whole, scores, rng = path.read_bytes(), sp.load(path).log_prob(DATA), random.Random(0)
    for _ in range(500):
        data = bytearray(whole)
        data[rng.randrange(len(data))] ^= rng.randrange(1, 256)
        path.write_bytes(data)
        with suppress(sp.SeqprobError):
            np.testing.assert_array_equal(sp.load(path).log_prob(DATA), scores)


@pytest.mark.parametrize(
    "changes",
    [
        {"model.json": lambda data: data.replace(b'"c"', b'"d"')},
        {"arrays/0.npy": lambda data: data[:-1] + b"\1"},
    ],
)
def test_a_plausible_edit_is_caught(path, changes):
    rezip(path, changes)
    with pytest.raises(sp.SeqprobError, match=r"altered.*checksum"):
        sp.load(path)


def test_a_newer_file(path):
    rezip(path, {"model.json": lambda data: json.dumps({"format": "seqprob", "version": 2})})
    with pytest.raises(sp.SeqprobError, match=r"newer.*version 2.*Upgrade"):
        sp.load(path)


def test_foreign_files(tmp_path):
    np.savez(tmp_path / "a.npz", a=[1])
    (tmp_path / "a.txt").write_text("anna\n")
    (tmp_path / "empty").touch()
    for name in ("a.npz", "a.txt", "empty"):
        with pytest.raises(sp.SeqprobError, match="not a seqprob model file"):
            sp.load(tmp_path / name)
    for path in (tmp_path, tmp_path / "absent", None):
        with pytest.raises(sp.SeqprobError, match=r"Cannot read|Expected the path"):
            sp.load(path)


def test_no_pickle_runs_and_no_class_is_imported(path, tmp_path):
    class Trace:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    content, arrays = model_file.read_archive(path)
    np.save(stream := io.BytesIO(), np.array([Trace()]), allow_pickle=True)
    rezip(path, {"arrays/0.npy": lambda data: stream.getvalue()})
    (tmp_path / "a.pkl").write_bytes(pickle.dumps(Trace()))
    for file in (path, tmp_path / "a.pkl"):
        with pytest.raises(sp.SeqprobError):
            sp.load(file)
    assert not (tmp_path / "ran").exists()

    content["$distribution"]["class"] = "this.Zen"
    model_file.write_archive(path, content, arrays)
    with pytest.raises(sp.SeqprobError, match="classes="):
        sp.load(path)
    assert "this" not in sys.modules


@pytest.mark.parametrize("shape", [(10**7, 10**7), (0, 10**14)])
def test_an_array_declared_out_of_reach_is_refused_with_the_estimate(path, shape):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<f8", "fortran_order": False, "shape": shape})
    rezip(path, {"arrays/0.npy": lambda data: header.getvalue()})
    with pytest.raises(sp.SeqprobError, match=r"needs about 7\.45e\+05 GiB"):
        sp.load(path)


def test_a_member_declared_out_of_reach_is_refused_with_the_estimate(path):
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("arrays/99.npy", b"")
        archive.getinfo("arrays/99.npy").file_size = 2**50
    with pytest.raises(sp.SeqprobError, match=r"needs about 1\.05e\+06 GiB"):
        sp.load(path)


def test_a_failed_save_leaves_the_old_file_and_nothing_else(path, monkeypatch):
    def full_disk(*arguments, **keywords):
        raise OSError(28, "No space left on device")

    old = path.read_bytes()
    monkeypatch.setattr(np, "save", full_disk)
    with pytest.raises(sp.SeqprobError, match="No space left"):
        sp.Markov().fit(DATA).save(path)
    assert (path.read_bytes(), list(path.parent.iterdir())) == (old, [path])


def test_a_killed_save_leaves_the_old_file(path):
    old = path.read_bytes()
    code = (
        "import os, sys, numpy, seqprob; numpy.save = lambda *a, **k: os._exit(9);"
        "seqprob.Markov().fit(['ab']).save(sys.argv[1])"
    )
    assert subprocess.run([sys.executable, "-c", code, path], check=False).returncode == 9
    assert path.read_bytes() == old


@pytest.mark.skipif(os.name != "posix", reason="permissions and links")
def test_saving_keeps_permissions_and_links_and_replaces_only_files(path, tmp_path):
    fitted = sp.Markov().fit(DATA)
    path.chmod(0o600)
    (link := tmp_path / "link").symlink_to(path)
    fitted.save(link)
    assert link.is_symlink()
    assert (path.stat().st_mode & 0o777, sp.load(path).details.settings) == (0o600, "Markov()")
    os.mkfifo(tmp_path / "pipe")
    for target in (tmp_path, tmp_path / "pipe", tmp_path / "absent" / "m"):
        with pytest.raises(sp.SeqprobError, match="Cannot write"):
            fitted.save(target)


def random_value(rng, depth=3):
    array = np.arange(6).reshape(2, 3).astype(rng.choice(["i4", "f4", "f8", ">f8", "?", "U3"]))
    leaves = [None, True, 2**70, -0.1, float("inf"), float("nan"), "$array", "\ud800é"]
    leaves += [array, array.T, array[:0], array[:, ::2], array[0, 0, ...]]
    kind = rng.randrange(3) if depth else 0
    items = [random_value(rng, depth - 1) for _ in range(rng.randrange(4) if kind else 0)]
    return [rng.choice(leaves), items, {rng.choice(["a", "$float", 1, None]): item for item in items}][kind]


def test_what_is_saved_reads_back_the_same(path):
    rng = random.Random(1)
    for _ in range(100):
        model_file.save(value := random_value(rng), path)
        np.testing.assert_equal(model_file.restore(path, {}), value)


@pytest.mark.parametrize("value", [object(), np.array([None]), {(1, 2): 3}])
def test_what_could_not_be_loaded_is_not_saved(path, value):
    with pytest.raises(sp.SeqprobError, match="Cannot save"):
        model_file.save(value, path)


def places_in(value):
    """Every (container, key) of a JSON value."""
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places_in(value[key])


def tampered(rng, content, arrays):
    if rng.random() < 0.5:
        container, key = rng.choice(list(places_in(content)))
        container[key] = rng.choice([None, -1, 0, 10**15, 0.5, "x", [], {}, [[]], {"$array": "arrays/0"}])
    else:
        name = rng.choice(list(arrays))
        array = arrays[name]
        spiked = array.copy()
        spiked.flat[-1:] = (
            rng.choice([np.nan, np.inf, -1, 1e9]) if array.dtype.kind == "f" else rng.choice([-9, 99])
        )
        arrays[name] = rng.choice([spiked, spiked, array[:-1], array[None], array[::-1], array.astype("f4")])
    return content, arrays


@pytest.mark.filterwarnings("ignore::seqprob.SeqprobWarning")
@pytest.mark.parametrize("model", MODELS, ids=str)
def test_any_content_with_valid_checksums_loads_and_scores_or_is_refused(tmp_path, model):
    model.fit(DATA, valid=DATA).save(whole := tmp_path / "whole")
    rng, refused = random.Random(2), 0
    for _ in range(120):
        model_file.write_archive(tmp_path / "m", *tampered(rng, *model_file.read_archive(whole)))
        try:
            assert not np.isnan(sp.load(tmp_path / "m").log_prob(DATA)).any()
        except sp.SeqprobError:
            refused += 1
    assert refused > 30

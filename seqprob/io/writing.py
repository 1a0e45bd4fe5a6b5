"""Replace a file, or a set of files, so that a failure leaves the old ones whole."""

import os
import shutil
import tempfile
import uuid
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from seqprob.utils.errors import SeqprobError

PathLike = str | os.PathLike[str]


def checked_path(path: PathLike) -> Path:
    if not isinstance(path, str | os.PathLike) or "\0" in str(path):
        raise SeqprobError(f"Expected the path of a file, not {path!r:.40}.")
    return Path(os.path.expanduser(path))


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """A scratch path that atomically replaces `path` if the block raises no error."""
    target = Path(os.path.realpath(checked_path(path)))
    if os.path.exists(target) and not os.path.isfile(target):
        raise SeqprobError(f"Cannot write {path}: it is a folder or a device. Name a file.")
    scratch = target.with_name(f".{target.name[:40]}.{uuid.uuid4().hex[:8]}.tmp")
    try:
        yield scratch
        _sync_and_copy_mode(scratch, target)
        scratch.replace(target)
    except OSError as error:
        raise SeqprobError(f"Cannot write {path}: {error.strerror or error}.") from error
    finally:
        with suppress(OSError):
            scratch.unlink()


@contextmanager
def replacing_set(folder: Path, names: Sequence[str]) -> Iterator[Path]:
    """A scratch folder whose files become the set `names` in `folder` if the block raises no error.

    Those of the set that the block does not write are removed. All old files are moved out before any new
    one is moved in, so two sets never mix. The first name is moved out last and moved in first.
    """
    try:
        with tempfile.TemporaryDirectory(".tmp", ".", folder) as scratch, ExitStack() as undo:
            new, old = Path(scratch, "new"), Path(scratch, "old")
            new.mkdir()
            yield new
            written = [name for name in names if (new / name).exists()]
            for name in written:
                _sync_and_copy_mode(new / name, folder / name)
            moves = [(folder / name, old / name) for name in reversed(names) if (folder / name).is_file()]
            for source, target in moves + [(new / name, folder / name) for name in written]:
                target.parent.mkdir(parents=True, exist_ok=True)
                source.replace(target)
                undo.callback(target.replace, source)
            undo.pop_all()
    except OSError as error:
        raise SeqprobError(
            f"Cannot write to {folder}: {error.strerror or error}. Its files are as they were."
        ) from error


def _sync_and_copy_mode(scratch: Path, target: Path) -> None:
    with scratch.open("r+b") as written:
        os.fsync(written.fileno())
    with suppress(OSError):  # a private file stays private
        shutil.copymode(target, scratch)

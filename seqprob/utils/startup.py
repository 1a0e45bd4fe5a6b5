"""Ctrl-C while the command is still importing, before any of its own code can catch it."""

import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def exiting_on_interrupt() -> Iterator[None]:
    """In the command, Ctrl-C within the block exits quietly. A program that imports seqprob is left alone."""
    if not (
        _is_command()
        and threading.current_thread() is threading.main_thread()
        and signal.getsignal(signal.SIGINT) is signal.default_int_handler
    ):
        yield
        return
    # No exception, since a compiled module that is being imported would turn it into an ImportError.
    signal.signal(signal.SIGINT, lambda *_: os._exit(130))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)


def _is_command() -> bool:
    program = sys.argv[0] if sys.argv else ""
    if program == "-m":  # until Python has found the module
        program = sys.orig_argv[-len(sys.argv)].removeprefix("-m")
    return os.path.basename(program.removesuffix(f"{os.sep}__main__.py")) in ("seqprob", "seqprob.exe")

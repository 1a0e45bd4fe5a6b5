"""The `seqprob` command."""

from seqprob.cli.app import main

__all__ = ["main"]

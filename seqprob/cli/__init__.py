"""The `seqprob` command."""

from seqprob.utils.startup import exiting_on_interrupt

with exiting_on_interrupt():
    from seqprob.cli.app import main

__all__ = ["main"]

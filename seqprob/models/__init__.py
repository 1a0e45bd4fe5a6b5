"""The families. Each is one folder or module, exported by one line of `seqprob/__init__.py`."""

import os
import signal

import pytest

os.environ["MPLBACKEND"] = "Agg"  # no window may open, here or in a subprocess
signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job would ignore Ctrl-C

# Whole studies, trained networks and subprocesses. `make quick` leaves these out.
SLOW = (
    *("tests/study/", "tests/report/", "tests/cli/", "tests/manual/test_pages", "tests/manual/test_studies"),
    *("tests/bayes/", "tests/conditional/", "tests/external/", "tests/loglinear/test_explain"),
    *("tests/loglinear/test_covariates", "tests/loglinear/test_loglinear_fit", "seqprob/"),
)
QUICK = ("tests/study/test_compare",)


def pytest_collection_modifyitems(items):
    for item in items:
        if item.nodeid.startswith(SLOW) and not item.nodeid.startswith(QUICK):
            item.add_marker(pytest.mark.slow)

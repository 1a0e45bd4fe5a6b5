"""Do fits and sampling loops keep their speed while another process holds a core?

Each is timed in a new process: on one thread, and with the default threads on an idle and on a busy machine.
"""

import argparse
import os
import subprocess
import sys

SETUP = """
import time, warnings
import seqprob as sp
warnings.simplefilter("ignore")
names = sp.datasets.names()
fitted = sp.RNN(hidden=128, epochs=0.1).fit(names) if {is_neural} else sp.HMM(2).fit(names[:200])
sp.LogLinear().fit(names[:20])
started = time.perf_counter()
{work}
print(time.perf_counter() - started)
"""
WORK = {
    "RNN fit": "sp.RNN(hidden=192, epochs=2).fit(names)",
    "Transformer fit": "sp.Transformer(96, 3, epochs=1).fit(names)",
    "RNN sampling": "[fitted.sample(200, seed=seed) for seed in range(100)]",
    "HMM fit": "sp.HMM(128, restarts=2).fit(names)",
    "LogLinear fit": "sp.LogLinear().fit(names[::2])",
}


def seconds(name: str, **variables: str) -> float:
    code = SETUP.format(work=WORK[name], is_neural=name.startswith(("RNN", "Transformer")))
    environment = {key: value for key, value in os.environ.items() if key != "OMP_NUM_THREADS"} | variables
    return float(subprocess.check_output([sys.executable, "-c", code], env=environment))


if __name__ == "__main__":
    flags = argparse.ArgumentParser(description=__doc__)
    flags.add_argument("works", nargs="*", default=list(WORK))
    for name in flags.parse_args().works:
        one, idle = seconds(name, OMP_NUM_THREADS="1"), seconds(name)
        with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as other:
            try:
                busy = seconds(name)
            finally:
                other.kill()
        print(
            f"{name}: {one:.1f} s on one thread; idle {idle / one:.2f} of that, busy {busy / one:.2f}",
            flush=True,
        )

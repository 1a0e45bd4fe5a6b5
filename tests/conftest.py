import os

os.environ["MPLBACKEND"] = "Agg"  # no window may open, here or in a subprocess

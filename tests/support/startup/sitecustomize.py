"""Python runs this first in each process that the tests start, since its folder is on PYTHONPATH.

Dagster and dbt make millions of lasting objects as they are imported. At the usual thresholds,
looking for garbage among those takes a third of a short process's time.
"""

import atexit
import gc

gc.set_threshold(100_000, 20, 20)
atexit.register(gc.freeze)

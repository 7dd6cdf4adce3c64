"""Put the given major versions of PostgreSQL into REHEARSAL_CACHE, so that no run fetches one."""

import os
import sys

from rehearsal_pipeline.programs import postgresql

for major in sys.argv[1:]:
    print(postgresql.locate(int(major)).bin, flush=True)
os._exit(0)  # py-rattler's threads can abort the interpreter while it shuts down

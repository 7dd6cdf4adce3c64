"""What reading 1,000 verified changes from S3 costs. It uses the tests' fixtures:

pytest -s -p conftest benchmarks/measure_shared_store.py
"""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

from support.deployment import (
    bucket,  # noqa: F401
    moved_to,
    requests,  # noqa: F401
)

from rehearsal_pipeline.workspace.stored_change import StoredChange

CHANGES = 1000


def test_a_pass_over_every_change(bucket, verified, requests):  # noqa: F811
    """The changes share their objects, so the first pass counts journal entries only."""
    entries = verified.stored.entries
    moved_to(bucket, verified)

    def copy(number):
        previous = None
        for position, original in enumerate(entries, 1):
            entry = original.model_copy(update={"change": f"c-{number}", "previous": previous})
            bucket.overwrite(f"store/changes/c-{number}/{position:06}.json", entry.sealed())
            previous = entry.digest

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(copy, range(1, CHANGES)))
    for name, surveyed in (("empty cache", True), ("survey", True), ("one by one", False)):
        requests.clear()
        workspace, start, cpu = verified.workspace, time.monotonic(), time.process_time()
        with workspace.store.journal.survey() if surveyed else nullcontext():
            states = [
                StoredChange(workspace, c).proof().state for c in workspace.store.journal.changes()
            ]
        took = f"{time.monotonic() - start:.1f} s, {time.process_time() - cpu:.1f} s of CPU"
        print(f"\n{name}: {took}, {dict(requests)}")
        assert states == ["verified"] * CHANGES

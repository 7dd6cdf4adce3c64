from datetime import datetime

import pytest

from rehearsal_pipeline.workspace import stored_change


@pytest.fixture
def on_the_day_of(monkeypatch):
    """Sets the clock to a store's last entry, so that its signatures have not expired."""

    def set_clock(store):
        last = max(store.journal.entries(change)[-1].at for change in store.journal.changes())

        class ThatDay(datetime):
            @classmethod
            def now(cls, tz=None):
                return last

        monkeypatch.setattr(stored_change, "datetime", ThatDay)

    return set_clock

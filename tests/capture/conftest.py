import os
import sys
from types import SimpleNamespace

import pytest

from rehearsal_pipeline.capture import files, run
from rehearsal_pipeline.workspace.settings import Settings


@pytest.fixture
def capture(tmp_path, monkeypatch):
    """Captures a command, or a Python program that has `connect` and `db`, a connection."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", os.path.dirname(sys.executable), prepend=os.pathsep)  # noqa: PTH120
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    start = (
        "import os, functools, contextlib, psycopg\n"
        "connect = functools.partial(psycopg.connect, os.environ['DATABASE_URL'], autocommit=True)\n"
        "db, failing = connect(), functools.partial(contextlib.suppress, psycopg.Error)\n"
    )

    def captured(command, *source, out="out", **settings):
        if isinstance(command, str):
            command = [sys.executable, "-c", start + command]
        result = run.capture(command, Settings(source=source, **settings), tmp_path / out)
        texts = {name[:-4]: (tmp_path / out / name).read_text("utf-8") for name in files.NAMES}
        statements = {
            f"{name}_lines": [x for x in text.splitlines() if x and not x.startswith("--")]
            for name, text in texts.items()
        }
        return SimpleNamespace(remarks=" ".join(result.remarks), **texts, **statements)

    return captured

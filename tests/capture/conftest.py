import os
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from rehearsal_pipeline.capture import files, run
from rehearsal_pipeline.workspace.settings import Settings


@pytest.fixture
def capture(tmp_path, monkeypatch):
    """Captures a command, or a Python program that has `connect` and `db`, a connection."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    start = (
        "import os, functools, contextlib, psycopg\n"
        "url = os.environ['DATABASE_URL']\n"
        "connect = functools.partial(psycopg.connect, url, autocommit=True)\n"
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

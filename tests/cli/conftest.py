import gc
import io
import json
import logging
import subprocess
import sys

import pytest

from rehearsal_pipeline.cli.main import main


@pytest.fixture
def cli(capsys):
    """Like `support.project.cli`, but in this process, which saves seconds of imports."""

    def run(folder, *arguments, stdin="", env=None):
        command = ["rehearsal", *map(str, arguments)]
        progress, thresholds = logging.getLogger("rehearsal_pipeline"), gc.get_threshold()
        level = progress.level
        capsys.readouterr()
        with pytest.MonkeyPatch.context() as patch:
            patch.chdir(folder)
            patch.setattr(sys, "argv", command)
            patch.setattr(sys, "stdin", io.StringIO(stdin))
            for name, value in (env or {}).items():
                patch.setenv(name, value)
            # The command sets these for the rest of its process.
            patch.setattr(progress, "handlers", [])
            patch.setattr(progress, "propagate", progress.propagate)
            try:
                with pytest.raises(SystemExit) as ended:
                    main()
            finally:
                progress.setLevel(level)
                gc.set_threshold(*thresholds)
        return subprocess.CompletedProcess(command, ended.value.code, *capsys.readouterr())

    return run


@pytest.fixture
def check(cli, tmp_path):
    def run(*arguments):
        done = cli(tmp_path, "check", *arguments, "--json")
        assert done.stdout, done.stderr
        shown = json.loads(done.stdout)
        assert done.returncode == (shown["verdict"] != "verified")
        return shown

    return run

"""An installed Rehearsal has every file that a clone has."""

import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from support.project import needs_git

REPOSITORY = Path(__file__).parents[1]
NEEDED_TO_BUILD = ("pyproject.toml", "README.md", "LICENSE")
PLACES = {"rehearsal_pipeline": "rehearsal_pipeline", "fixtures": "rehearsal_pipeline/fixtures"}


def source_files(folder):
    command = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    listed = subprocess.check_output(command, cwd=REPOSITORY / folder, text=True).split("\0")
    return [name for name in listed if (REPOSITORY / folder / name).is_file()]


@needs_git
@pytest.mark.skipif(not (REPOSITORY / ".git").exists(), reason="this is no clone")
def test_the_wheel_has_every_file_of_the_package_and_the_samples(tmp_path):
    for name in NEEDED_TO_BUILD:
        shutil.copy(REPOSITORY / name, tmp_path)
    expected = set()
    for folder, place in PLACES.items():
        for name in source_files(folder):
            (tmp_path / folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(REPOSITORY / folder / name, tmp_path / folder / name)
            expected.add(f"{place}/{name}")

    command = [sys.executable, "-m", "build", "--wheel", "--no-isolation"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    [wheel] = tmp_path.glob("dist/*.whl")
    with zipfile.ZipFile(wheel) as archive:
        packed = {name for name in archive.namelist() if ".dist-info/" not in name}
    assert packed == expected

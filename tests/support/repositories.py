"""Small repositories with folders of migrations."""

import subprocess


def write(folder, files):
    """A text of None removes the file."""
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        if text is None:
            (folder / name).unlink()
        else:
            (folder / name).write_text(text)
    return folder


def git(folder, *arguments):
    identity = ("-c", "user.name=Sample", "-c", "user.email=sample@example.com")
    subprocess.run(["git", *identity, *arguments], cwd=folder, check=True, capture_output=True)


def commit(folder, files):
    write(folder, files)
    for command in (("init", "-qb", "main"), ("add", "--all"), ("commit", "-qm.")):
        git(folder, *command)

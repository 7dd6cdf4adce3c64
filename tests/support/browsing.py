"""Chromium, and the servers that it is pointed at."""

import os
import shutil
import socket
import subprocess
import sys
from contextlib import contextmanager

import pytest

PHONE = {"width": 360, "height": 740}
# Whatever is wider than the box that should hold it, or sticks out of the page.
CLIPPED = """() => [...document.querySelectorAll('html, main, main :not(svg, svg *, thead *)')]
    .filter(e => e.clientWidth && (e.scrollWidth > e.clientWidth + 1
        || e.getBoundingClientRect().right > innerWidth + 1))
    .map(e => e.className || e.tagName)"""


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright  # slow to import, and seldom needed

    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if not program:
        stop = pytest.fail if os.environ.get("REQUIRE_CHROMIUM") else pytest.skip
        stop("there is no chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


def unfold(page):
    page.evaluate("document.querySelectorAll('details').forEach(d => d.open = true)")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


@contextmanager
def serving(root, *arguments):
    """`rehearsal review` or `ui`, until the block ends. Yields its address."""
    port = free_port()
    command = [sys.executable, "-m", "rehearsal_pipeline", *arguments, "--port", str(port)]
    with subprocess.Popen(command, cwd=root, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert str(port) in server.stdout.readline()
            yield f"http://127.0.0.1:{port}"
        finally:
            server.terminate()
    assert server.returncode == 0


def output_of(command, key, typed=""):
    """Of a command that a page gives, as an owner would run it."""
    command = command.replace("~/.ssh/id_ed25519", str(key))
    done = subprocess.run(
        ["sh", "-c", command], input=typed, capture_output=True, text=True, check=True
    )
    return done.stdout

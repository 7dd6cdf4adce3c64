"""Every message has a sentence that fits its parameters, and a snapshot that shows it.

`snapshots/NAME.yaml` has examples for each code of `report/messages/NAME.toml`. After rewording,
run this file with UPDATE_SNAPSHOTS=1, and read the diff.
"""

import ast
import os
import tomllib
from collections import Counter
from functools import cache
from pathlib import Path

import pytest
import yaml
from jinja2 import meta

import rehearsal_pipeline
from rehearsal_pipeline.model.message import Message, message
from rehearsal_pipeline.report.wording import environment, in_words, templates

PACKAGE = Path(rehearsal_pipeline.__file__).parent
FILES = sorted((PACKAGE / "report" / "messages").glob("*.toml"))
SNAPSHOTS = Path(__file__).parent / "snapshots"


@cache
def calls():
    """Each `message(...)` in the source: its place, its code and its parameters' names."""
    found = []
    for path in sorted(PACKAGE.rglob("*.py")):
        text = path.read_text("utf-8")
        for node in ast.walk(ast.parse(text)) if "message(" in text else ():
            if isinstance(node, ast.Call) and getattr(node.func, "id", None) == "message":
                place = f"{path.relative_to(PACKAGE)}:{node.lineno}"
                code = getattr(node.args[0], "value", None)
                found.append((place, code, {keyword.arg for keyword in node.keywords}))
    return found


def test_each_call_gives_exactly_the_parameters_that_its_sentence_uses():
    wanted = {
        code: meta.find_undeclared_variables(environment().parse(source))
        for code, source in templates().items()
    }
    assert [(place, code) for place, code, given in calls() if wanted.get(code) != given] == []


def test_each_sentence_is_used_and_has_a_code_of_its_own():
    assert templates().keys() - {code for _, code, _ in calls()} == {"stored_sentence"}
    codes = Counter(code for file in FILES for code in tomllib.loads(file.read_text("utf-8")))
    assert [code for code, times in codes.items() if times > 1] == []


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.stem)
def test_each_sentence_reads_as_its_snapshot(file):
    path = SNAPSHOTS / f"{file.stem}.yaml"
    stored = yaml.safe_load(path.read_text("utf-8")) if path.exists() else {}
    now = {}
    for code, source in tomllib.loads(file.read_text("utf-8")).items():
        now[code] = []
        for example in stored.get(code) or [{}]:
            given = example.get("given", {})
            says = environment().from_string(source).render(given)
            now[code].append({"given": given, "says": says} if given else {"says": says})
    if os.environ.get("UPDATE_SNAPSHOTS"):
        text = yaml.safe_dump(now, sort_keys=False, allow_unicode=True, width=100)
        path.write_text(text, "utf-8")
    else:
        assert now == stored


def test_a_code_from_another_version_is_shown_with_its_parameters():
    assert (
        in_words(Message(code="no_longer_used", params={"line": 3})) == "no longer used (line: 3)"
    )
    assert in_words(Message(code="scans_table")) == "scans table"


def test_a_name_in_a_message_is_never_run_as_a_template():
    assert in_words(message("scans_table", table="{{ 1 + 1 }}")) == "scans {{ 1 + 1 }}"

"""The script that computes a case's answers, and the comparison with Rehearsal's."""

import json
import shutil

import pytest
from support import truth
from support.cases import CASES, Case, disagreements

MAJOR = 15


@pytest.mark.parametrize(
    "name",
    [
        "corpus/airline-view-stack",  # a drop that views refuse
        "corpus/invalid-name-taken",
        "own/bakery-audit-volatile",  # a rename, with clocks and sequences
        "own/fx-numeric-scale-down",  # a change of type that loses digits
    ],
)
def test_the_recorded_answers_are_computed_again(server, name):
    assert truth.answers(server, CASES / name) == Case(CASES / name).expected_on(MAJOR)


def test_check_names_a_wrong_answer_and_writing_corrects_it(tmp_path, capsys):
    folder = shutil.copytree(CASES / "own/vet-varchar-widen", tmp_path / "case")
    path = folder / "expected.json"
    right = path.read_text()
    wrong = json.loads(right)
    wrong["consumers"]["query:q04"] = "unaffected"
    path.write_text(json.dumps(wrong))

    assert truth.main(["--check", str(folder)]) == 1
    assert "q04 is recorded as unaffected, and PostgreSQL gives breaks" in capsys.readouterr().out
    assert json.loads(path.read_text()) == wrong
    assert truth.main([str(folder)]) == 0
    assert path.read_text() == right


def test_a_case_fails_on_an_unlisted_finding_and_on_a_consumer_that_was_never_found(tmp_path):
    expected = {"consumers": {"query:a": "breaks", "view:b": "unaffected"}}
    (tmp_path / "expected.json").write_text(json.dumps(expected))
    case, effects = Case(tmp_path), expected["consumers"]
    assert disagreements(case, MAJOR, effects | {"index:c": "unaffected"}) == []
    assert disagreements(case, MAJOR, {"query:a": "changes", "index:c": "unknown"}) == [
        "index:c is not listed, and was judged: unknown",
        "query:a is listed as breaks, and was judged: changes",
        "view:b was never found",
    ]


def test_only_an_unaffected_consumer_may_be_out_of_reach(tmp_path):
    expected = {"consumers": {"view:a": "breaks", "view:b": "unaffected"}}
    (tmp_path / "expected.json").write_text(json.dumps(expected))
    (tmp_path / "notes.yaml").write_text("out_of_reach: ['view:a', 'view:b']")
    assert disagreements(Case(tmp_path), MAJOR, {}) == [
        "view:a is listed as out of reach, and not as unaffected"
    ]

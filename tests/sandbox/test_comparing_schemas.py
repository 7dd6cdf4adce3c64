"""The two views of a schema: its parts in the catalogs, and the statements of pg_dump."""

from typing import get_args

import pytest
from support.sandboxes import empty_sandbox

from rehearsal_pipeline.sandbox.introspect import read_schema
from rehearsal_pipeline.sandbox.parts import PartKind, compare_parts
from rehearsal_pipeline.sandbox.pg_dump import compare_dumps, dump_statements

SCHEMA = """
    CREATE TABLE t (n int, note text);
    CREATE INDEX by_n ON t (n);
    CREATE FUNCTION f() RETURNS int LANGUAGE sql AS 'SELECT 1'"""


@pytest.fixture(scope="module")
def sandbox():
    with empty_sandbox() as sandbox:
        with sandbox.original() as session:
            assert session.run_together([SCHEMA])
        yield sandbox


def around(sandbox, sql, read):
    with sandbox.copy() as session:
        before = read(session)
        assert session.run_together([sql])
        return before, read(session)


def parts(session):
    return read_schema(session, parts=get_args(PartKind)).parts


def test_parts_are_read_only_when_asked_for(sandbox):
    assert sandbox.schema.parts == {}
    with sandbox.original() as session:
        assert list(read_schema(session, parts=["index"]).parts) == [
            ("public.t", "index public.by_n")
        ]


def test_each_changed_part_is_named(sandbox):
    changes = """ALTER TABLE t ALTER n SET NOT NULL; GRANT SELECT (note) ON t TO PUBLIC;
        REVOKE DELETE ON t FROM CURRENT_USER; ALTER FUNCTION f SET work_mem = '1MB'"""
    assert list(compare_parts(*around(sandbox, changes, parts))) == [
        ("public.f()", "definition"),
        ("public.f()", "settings"),
        ("public.t", "column n"),
        ("public.t", "grants to PUBLIC on note"),
        ("public.t", "grants to rehearsal_operator"),
    ]


def test_only_ids_show_a_part_that_was_made_again(sandbox):
    before, after = around(sandbox, "DROP INDEX by_n; CREATE INDEX by_n ON t (n)", parts)
    assert compare_parts(before, after) == {}
    assert list(compare_parts(before, after, ids=True)) == [("public.t", "index public.by_n")]


def test_a_renamed_part_keeps_its_ids(sandbox):
    renames = "ALTER TABLE t RENAME note TO remark; ALTER TABLE t RENAME TO u"
    before, after = around(sandbox, renames, parts)
    assert before["public.t", "column note"] == after["public.u", "column remark"]


def test_a_table_that_gains_a_column_loses_no_line_of_its_dump(sandbox):
    before, after = around(
        sandbox, "ALTER TABLE t ADD more int", lambda session: dump_statements(sandbox, session)
    )
    difference = compare_dumps(before, after)
    assert difference.missing_lines == []
    [line] = difference.added_lines
    assert (line.statement, line.inner) == ("CREATE TABLE public.t", "more integer")
    assert compare_dumps(before, before) is None
    assert compare_dumps(before, before[::-1]).missing == []

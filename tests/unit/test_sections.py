"""Of a migration, only what its tool runs is loaded or judged."""

from pathlib import Path

import pytest
from support.sections import DBMATE, DOWN, TERN, UP, sources

from rehearsal_pipeline.migration_tools.layouts import up_and_down
from rehearsal_pipeline.sql.files.migration_file import read_migration
from rehearsal_pipeline.stages.evidence.sources import read_sources


def loaded(folder, files):
    """The statements, and whether anything is in doubt."""
    dump = read_sources(sources(folder, files)).dump
    return [s.sql for s in dump.schema if not s.sql.startswith("RESET")], bool(dump.omissions)


@pytest.mark.parametrize(
    "text",
    [
        DBMATE,
        DBMATE.replace("down", "down -- revert it"),
        f"-- Up Migration\n{UP};\n\n-- Down Migration\n{DOWN};",
        f"  ---- UP  migration ----\n{UP}\n--down migrations\n{DOWN}",
        f"-- Down Migration\n{DOWN};\n-- Up Migration\n-- Down migration: see above\n{UP};",
        f"-- Up Migration\n{UP};\n-- Down Migration\n-- Up migration's undoing\n{DOWN};",
        f"{UP};\n\n{TERN}\n\n{DOWN};",
        f"{UP}; {TERN}\n{DOWN};",
        f"-- Up migration\n-- Down migration: see below\n{UP};\n{TERN}\n{DOWN};",
        f"-- +goose Up\n-- Up migration\n{UP};\n-- +goose Down\n-- Down migration\n{DOWN};",
        f"-- +goose Up\n-- +goose Down is below\n{UP};\n-- +goose Down\n{DOWN};",
        f"-- // labels\n{UP};\n-- //@UNDO\n{DOWN};",
        f"-- !Ups\n{UP};\n-- !Downs\n{DOWN};",
        f"# --- !Ups\n{UP};\n# --- !Downs\n{DOWN};",
    ],
    ids=range(14),
)
@pytest.mark.parametrize("line_end", ["\n", "\r\n"], ids=["LF", "CRLF"])
def test_each_tool_s_down_section_is_left_out(tmp_path, text, line_end):
    text = text.replace("\n", line_end)
    assert loaded(tmp_path, {"1_labels.sql": text}) == ([UP], False)
    lines = {sql: text[: text.index(sql)].count("\n") + 1 for sql in (UP, DOWN)}
    scripts = up_and_down(text, Path("1_labels.sql"))[:2]
    parts = [[(part.sql, part.line) for part in read_migration(script)] for script in scripts]
    assert parts == [[(UP, lines[UP])], [(DOWN, lines[DOWN])]]


@pytest.mark.parametrize(
    "text",
    [
        f"SELECT '\n{TERN}\n';\n{DOWN}",
        f"/* /* */\n{TERN}\n*/ {DOWN}",
        f"COPY t FROM stdin;\n{TERN}\n\\.\n{DOWN}",
        f"-- Up Migration\nDO $$\n-- Down Migration\n$$;\n{DOWN}",
    ],
)
def test_a_marker_in_a_string_a_comment_or_a_row_is_none(text):
    assert DOWN in up_and_down(text, Path("1_a.sql")).up


@pytest.mark.parametrize(
    ("name", "beside", "in_doubt"),
    [
        ("V1__labels.sql", {}, False),
        ("V1.2_3__labels.sql", {}, False),
        ("R__labels.sql", {}, False),
        ("B7__labels.sql", {}, False),
        ("afterMigrate.sql", {}, False),
        ("2024-01-01-000000_labels/up.sql", {}, False),
        ("20240101_labels/migration.sql", {}, False),
        ("init/migration.sql", {"migration_lock.toml": ""}, False),
        # dbmate would take these names too.
        ("1_labels.up.sql", {}, True),
        ("supabase/migrations/1_labels.sql", {}, True),
        ("0001_labels.sql", {"meta/_journal.json": "{}"}, True),
        ("1_labels.sql", {"atlas.sum": ""}, True),
    ],
)
def test_a_tool_that_knows_no_markers_runs_the_whole_file(tmp_path, name, beside, in_doubt):
    assert loaded(tmp_path, {name: DBMATE, **beside}) == ([UP, DOWN], in_doubt)
    assert up_and_down(DBMATE, tmp_path / name)[:2] == (DBMATE, "")


@pytest.mark.parametrize(
    "text",
    [
        f"{UP};\n-- Down Migration\n{DOWN};",
        f"{UP};\n-- +goose Down\n{DOWN};",
        f"-- migrate:up\n{UP};\n{TERN}\n{DOWN};",
        f"{UP};\n-- Up Migration\n{DOWN};",
        f"--liquibase formatted sql\n{DBMATE}",
    ],
    ids=range(5),
)
def test_what_may_or_may_not_have_run_is_loaded_and_in_doubt(tmp_path, text):
    assert loaded(tmp_path, {"1_labels.sql": text}) == ([UP, DOWN], True)


@pytest.mark.parametrize(
    ("up", "down"),
    [
        ("1_labels.up.sql", "1_no_labels.down.sql"),
        ("V1.2__labels.sql", "U1.2__undo.sql"),
        ("1_labels/up.sql", "1_labels/down.sql"),
        ("1-labels-up.sql", "1-labels-down.sql"),
        ("1.do.labels.sql", "1.undo.labels.sql"),
        ("1_labels.sql", "1_labels.rollback.sql"),
    ],
)
def test_a_down_file_that_a_glob_brought_along_is_not_loaded(tmp_path, up, down):
    assert loaded(tmp_path, {up: UP, down: DOWN}) == ([UP], False)
    assert loaded(tmp_path, {down: DOWN, up: UP}) == ([UP], False)


def test_a_down_file_alone_is_in_doubt_and_a_name_that_only_sounds_so_is_loaded(tmp_path):
    assert loaded(tmp_path, {"1_a.up.sql": UP, "2_b.down.sql": DOWN}) == ([UP], True)
    assert loaded(tmp_path, {"3_drill_down.sql": UP}) == ([UP], False)


@pytest.mark.parametrize("markers", [("Up", "Down"), ("upgrade --", "downgrade --")])
def test_the_markers_of_another_tool_leave_a_source_in_doubt(tmp_path, markers):
    up, down = markers
    assert loaded(tmp_path, {"1_a.sql": f"-- {up}\n{UP};\n-- {down}\n{DOWN};"})[1]
    assert not loaded(tmp_path, {"1_a.sql": f"-- {up}\n{UP};\n-- {down} for repair\n{DOWN};"})[1]

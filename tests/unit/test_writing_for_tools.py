"""What is written for each tool is read back by its reader, in the transactions that were meant."""

from itertools import islice

import pytest
from support.repositories import write

from rehearsal_pipeline.migration_tools.by_hand import by_hand
from rehearsal_pipeline.migration_tools.detect import tool_named
from rehearsal_pipeline.migration_tools.drafts import Body, Draft
from rehearsal_pipeline.migration_tools.folder import read_history
from rehearsal_pipeline.migration_tools.known import TOOLS
from rehearsal_pipeline.migration_tools.numbering import numbers_after
from rehearsal_pipeline.migration_tools.psql import FIRST_LINE
from rehearsal_pipeline.migration_tools.single_file import read_file
from rehearsal_pipeline.model.safe_form import Statement, Step
from rehearsal_pipeline.model.sending import Script
from rehearsal_pipeline.pipeline.fix.errors import CannotFix
from rehearsal_pipeline.pipeline.fix.names import paths_for
from rehearsal_pipeline.pipeline.fix.pieces import pieces_of
from rehearsal_pipeline.pipeline.history.check import Walk
from rehearsal_pipeline.pipeline.history.selection import Selection
from rehearsal_pipeline.report.wording import in_words
from rehearsal_pipeline.sql.files.sending import transactions_of
from rehearsal_pipeline.workspace.edits import encoded_like

ADD, BUILD = "ALTER TABLE t ADD n int", "CREATE INDEX CONCURRENTLY IF NOT EXISTS i ON t (n)"
FILL, CLEAR = "DO $$ BEGIN\nUPDATE t SET n = 1;\nCOMMIT;\nEND $$", "DO $$ BEGIN\nNULL;\nEND $$"
STEPS = [
    Step("setting", (Statement("SET work_mem = 99", is_teams=True),)),
    Step("transaction", (Statement(ADD, 1, True, "-- theirs", "-- too;"),), locking="NULL;"),
    Step("batches", (Statement(FILL),)),
    Step("alone", (Statement(BUILD, 2),), clearing=CLEAR),
]
UNDO = "DO $$ BEGIN\n\nDROP TABLE t;\nEND $$"
# The migration's files, and the name of the last one that is written.
LAYOUTS = {
    "flyway": ({"V1_9__a.sql": "", "U1_9__a.sql": "", "V1_10__b.sql": ""}, "V1_9_1__a_step_2.sql"),
    "liquibase": (
        {"a.sql": "--liquibase formatted sql\n--changeset a:1 endDelimiter:/\n"},
        "a.sql",
    ),
    "golang-migrate": ({"0008_a.up.sql": ""}, "0010_a_step_3.up.sql"),
    "goose": ({"20241231235959_a.sql": ""}, "20250101000000_a_step_2.sql"),
    "dbmate": ({"01_a.sql": ""}, "03_a_step_3.sql"),
    "sql-migrate": ({"9-a.sql": ""}, "10-a_step_2.sql"),
    "diesel": ({"2024-01-01-120059_a/up.sql": ""}, "2024-01-01-120101_a_step_3/up.sql"),
    "sqlx": ({"1_a.up.sql": ""}, "3_a_step_3.up.sql"),
    "prisma": ({"20240101000000_a/migration.sql": ""}, "20240101000002_a_step_3/migration.sql"),
    "supabase": ({"1_a.sql": ""}, "3_a_step_3.sql"),
    "atlas": (
        {"1.sql": "-- atlas:txtar\n\n-- migration.sql --\nx;\n-- down.sql --\nx;"},
        "3_step_3.sql",
    ),
    "tern": ({"001_a.sql": ""}, "002_a_step_2.sql"),
}


def paths_in(history, count, movable=()):
    first = history.migrations[0].path
    return paths_for(Walk(history, Selection([], []), [], None), {first: count}, movable)


def test_each_tool_is_written_for_or_cannot_leave_its_transaction(tmp_path):
    assert LAYOUTS.keys() == {t.name for t in TOOLS if not t(tmp_path).has_one_transaction()}


@pytest.mark.parametrize("style", [b"", b"\xef\xbb\xbf\r\n"], ids=["plain", "windows"])
@pytest.mark.parametrize("name", LAYOUTS)
def test_each_step_gets_the_transaction_that_it_needs(tmp_path, name, style):
    (files, last), kind = LAYOUTS[name], tool_named(name)
    history = read_history(kind(write(tmp_path, files)))
    tool, was = history.tool, history.migrations[0]
    pieces = pieces_of(STEPS, tool, "")
    count = 1 if tool.has_changesets else len(pieces)
    paths = paths_in(history, count)[was.path] * (len(pieces) // count)
    assert paths[-1] == tmp_path / last
    down = Body((f"{UNDO};",), in_transaction=True) if tool.takes_down(was) else None
    drafts = [Draft(path, piece.up, down) for path, piece in zip(paths, pieces, strict=True)]
    for path, text in tool.write_all(drafts, was, was.path.read_text()).items():
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(encoded_like(style, text, tool.exact_lines))

    new = read_history(kind(tmp_path)).migrations[: len(pieces)]
    assert [each.path for each in new] == paths
    for batches in ("batches", "or_batches"):
        ups = (
            Script(
                m.up.text,
                m.or_batches if batches == "or_batches" and m.or_batches else m.up.batches,
            )
            for m in new
        )
        first, *later = [each for up in ups for each in transactions_of(up)]
        assert (first[0], first[1][0], first[1][-1]) == (True, "SET work_mem = 99", ADD)
        assert not any(is_block for is_block, _ in later)
        work = [sql for _, [sql] in later if not sql.startswith(("SET", "RESET"))]
        # A retry either clears an invalid index first, or fails on it.
        assert work in ([FILL, CLEAR, BUILD], [FILL, BUILD.replace("IF NOT EXISTS ", "")])
    assert "-- theirs" in new[0].up.text
    for migration in new if down else ():
        assert [sql for _, all_sql in transactions_of(migration.down) for sql in all_sql] == [UNDO]


def test_the_team_s_if_not_exists_stays_and_the_next_file_looks_at_the_index(tmp_path):
    written = "\nCREATE INDEX IF NOT EXISTS i ON t (n);"
    build, check = pieces_of(STEPS[-1:], tool_named("sqlx")(tmp_path), written)
    assert BUILD in build.up.text
    assert "relname = 'i' AND NOT indisvalid" in check.up.text


def test_a_local_setting_holds_in_each_file_and_not_after_it(tmp_path):
    setting, reset = (Step("setting", (Statement(sql),)) for sql in ("SET role = o", "RESET role"))
    steps = [setting, *STEPS[1:3], reset]
    first, second = (
        piece.up.statements for piece in pieces_of(steps, tool_named("goose")(tmp_path), "")
    )
    assert (first[0], second[0], second[-1]) == (
        "SET LOCAL role = o;",
        "SET role = o;",
        "RESET role;",
    )
    with pytest.raises(CannotFix, match="fix_setting_cannot_hold"):
        pieces_of(steps, tool_named("diesel")(tmp_path), "")


@pytest.mark.parametrize(
    ("number", "following"),
    [("099", "100"), ("1.9", "1.10"), ("2025-01-01-120000-0000", "2025-01-01-120000-0001")],
)
def test_a_number_keeps_its_style(number, following):
    assert list(islice(numbers_after(number), 1)) == [following]


def test_later_files_move_only_as_far_as_needed_and_only_if_they_may(tmp_path):
    names = ["1_a.sql", "2_b.sql", "3_c.sql", "9_d.sql"]
    history = read_history(tool_named("dbmate")(write(tmp_path, dict.fromkeys(names, ""))))
    moved = paths_in(history, 2, {tmp_path / name for name in names})
    assert [[p.name for p in paths] for paths in moved.values()] == [
        ["1_a.sql", "2_a_step_2.sql"],
        ["3_b.sql"],
        ["4_c.sql"],
    ]
    with pytest.raises(CannotFix, match="fix_no_room"):
        paths_in(history, 2, {tmp_path / "2_b.sql"})
    with pytest.raises(CannotFix, match="fix_no_"):  # by name, 10 would run before 9
        paths_in(history, 7, {tmp_path / name for name in names})


def test_atlas_gets_a_new_sum_only_in_place_of_one_that_was_right(tmp_path):
    atlas, path = tool_named("atlas")(write(tmp_path, {"1.sql": "a"})), tmp_path / "atlas.sum"
    path.write_text(atlas._sum({}))
    [text] = atlas.index_files({tmp_path / "2.sql": b"b"}).values()
    assert text.splitlines()[1] == path.read_text().splitlines()[1]
    assert text.splitlines()[2].startswith("2.sql h1:")
    write(tmp_path, {"1.sql": "edited"})
    assert atlas.index_files({tmp_path / "2.sql": b"b"}) == {}
    assert "atlas migrate hash" in in_words(next(atlas.reminders([])))


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("BEGIN;\n--\n-- Create index i on model t\n--\n", "atomic = False"),
        ("BEGIN;\n\n-- Running upgrade a -> b\n", "autocommit_block()"),
        (f'{FIRST_LINE}\nINSERT INTO "schema_migrations" ("version") VALUES (1);', "disable_ddl"),
        (f"{FIRST_LINE}\n", "was captured"),
        ("-- Up Migration\n", "noTransaction"),
        ("--\n-- Create the index\n", None),
    ],
)
def test_sql_from_code_says_how_its_tool_leaves_the_transaction(tmp_path, text, said):
    how = by_hand(read_file(tmp_path / "m.sql", f"{text}{ADD};", None, None, {}))
    assert said in in_words(how) if said else how is None

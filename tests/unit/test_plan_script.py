"""A plan's script as values, written out and read back."""

import pytest

from rehearsal_pipeline.sql.files.plan_script import (
    NO_LIMIT,
    Autocommit,
    Comment,
    PlanScript,
    PlanStatement,
    Transaction,
    read_statements,
)

ADD, FILL, INDEX, VALIDATE, LAST = (
    "ALTER TABLE t ADD b int",
    "DO $$ BEGIN UPDATE t SET b = a; COMMIT; END $$",
    "CREATE INDEX CONCURRENTLY ON t (b)",
    "ALTER TABLE t VALIDATE CONSTRAINT c",
    "ANALYZE t",
)
SCRIPT = PlanScript(
    [
        Comment("A name with a\nline break."),
        Transaction([PlanStatement(ADD)], lock_timeout="2s", statement_timeout="60s"),
        Autocommit(
            [
                PlanStatement(FILL),
                PlanStatement(INDEX, lock_timeout=NO_LIMIT),
                PlanStatement(VALIDATE),
            ],
            lock_timeout="2s",
            statement_timeout=NO_LIMIT,
            switched_off=["row_security"],
        ),
        PlanStatement(LAST),
    ]
)


def test_the_text_sets_each_timeout_and_leaves_the_session_as_it_was():
    assert SCRIPT.text.splitlines() == [
        "-- A name with a line break.",
        "BEGIN;",
        "SET LOCAL lock_timeout = '2s';",
        "SET LOCAL statement_timeout = '60s';",
        "",
        f"{ADD};",
        "",
        "COMMIT;",
        "SET lock_timeout = '2s';",
        "SET statement_timeout = 0;",
        "SET row_security = off;",
        f"{FILL};",
        "SET lock_timeout = 0;",
        f"{INDEX};",
        "SET lock_timeout = '2s';",
        f"{VALIDATE};",
        "",
        "RESET lock_timeout;",
        "RESET statement_timeout;",
        "RESET row_security;",
        f"{LAST};",
    ]


def test_the_text_gives_each_statement_back_with_its_timeouts_and_transaction():
    assert [found for found in read_statements(SCRIPT.text) if found.kind == "work"] == [
        PlanStatement(ADD, "2s", "60s", in_transaction=True),
        PlanStatement(FILL, "2s", "0"),
        PlanStatement(INDEX, "0", "0"),
        PlanStatement(VALIDATE, "2s", "0"),
        PlanStatement(LAST),
    ]


def test_a_timeout_is_never_dropped_silently():
    with pytest.raises(ValueError, match="timeout"):
        _ = PlanScript([PlanStatement(ADD, lock_timeout="2s")]).text

"""The parts of `capture` that need no server."""

import struct
from unittest.mock import Mock

import pytest

from rehearsal_pipeline.capture.environment import Address, environment_for
from rehearsal_pipeline.capture.protocol import Conversation, LostTrack, Sent
from rehearsal_pipeline.sql.activity import activity_of

ADDRESS = Address("127.0.0.1", 7, "sandbox", "me", "pw")
PLACE = "me:pw@127.0.0.1:7/sandbox"


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        ("DATABASE_URL", "postgresql+asyncpg://prod/x", f"postgresql+asyncpg://{PLACE}"),
        ("DATABASE_URL", "sqlite:///x", f"postgresql://{PLACE}"),
        ("DIRECT_URL", "postgres://u:p@prod/x?sslmode=require", f"postgres://{PLACE}"),
        ("GIS", "postgis://prod/x", f"postgis://{PLACE}"),
        ("FLYWAY_URL", "jdbc:postgresql://prod/x", ADDRESS.url("jdbc:postgresql")),
        ("GOOSE_DBSTRING", "host=prod dbname=x", ADDRESS.keywords),
        ("DB_HOST", "prod", "127.0.0.1"),
        ("PGHOST", "prod", "127.0.0.1"),
        ("PGHOSTADDR", "192.0.2.1", None),
        ("PGSERVICE", "prod", None),
        ("PGSERVICEFILE", "/etc/services.conf", "/nowhere"),
        ("REDIS_URL", "redis://cache", "redis://cache"),
        ("PGP_KEY", "k", "k"),
    ],
)
def test_no_inherited_variable_leads_to_another_database(name, value, expected):
    assert environment_for({name: value}, ADDRESS, "/nowhere").get(name) == expected


def test_a_host_is_not_redirected_without_its_port():
    assert environment_for({"POSTGRES_HOST": "prod"}, ADDRESS, "")["POSTGRES_PORT"] == "7"
    assert "POSTGRES_PORT" not in environment_for({}, ADDRESS, "")


@pytest.mark.parametrize(
    ("sql", "kind", "tables"),
    [
        ("WITH RECURSIVE r AS (TABLE pg_type UNION TABLE r) TABLE r", "read", ""),
        ("WITH t AS (TABLE t) TABLE t", "read", "t"),
        ("WITH t AS (SELECT 1) INSERT INTO t TABLE t", "write", "t"),
        ("WITH gone AS (DELETE FROM t RETURNING *) SELECT * FROM gone", "write", "t"),
        ("SELECT * FROM t FOR UPDATE", "read", "t"),
        ("SELECT * INTO u FROM t", "definition", "t u"),
        ("EXPLAIN DELETE FROM t", "read", "t"),
        ("EXPLAIN ANALYZE DELETE FROM t", "write", "t"),
        ("COPY t TO STDOUT", "read", "t"),
        ("COPY t FROM STDIN", "write", "t"),
        ("SELECT set_config('a.b', 'c', false)", "setting", ""),
        ("CALL backfill()", "definition", ""),
    ],
)
def test_what_a_statement_does(sql, kind, tables):
    activity = activity_of(sql, {"pg_type"})
    assert (activity.kind, activity.tables) == (kind, set(tables.split()))


def framed(kind, body):
    return kind + struct.pack("!I", len(body) + 4) + body


def answered(query, *tags):
    listener = Mock()
    conversation = Conversation(listener)
    answers = b"".join(framed(b"C", tag + b"\0") for tag in tags) + framed(b"Z", b"I")
    for hear, data in (
        (conversation.client_sent, framed(b"Q", query + b"\0")),
        (conversation.server_sent, answers),
    ):
        for byte in data:  # a socket may cut a message anywhere
            hear(bytes([byte]))
    return [call.args for call in listener.succeeded.call_args_list]


def test_each_statement_of_a_query_gets_its_own_answer():
    assert answered(b"SELECT ';';; TABLE t -- ;", b"SELECT 1", b"SELECT 0") == [
        (Sent("SELECT ';'"), "SELECT 1"),
        (Sent("TABLE t"), "SELECT 0"),
    ]


@pytest.mark.parametrize("answers", [1, 3])
def test_answers_that_do_not_match_the_statements_are_an_error(answers):
    with pytest.raises(LostTrack):
        answered(b"SELECT 1; SELECT 2", *[b"SELECT 1"] * answers)

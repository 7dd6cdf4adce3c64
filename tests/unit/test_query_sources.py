"""Named queries, `.sqlx`, whole repositories, and what is not read twice."""

import json
import os

import pytest

from rehearsal_pipeline.model.hazards import Acceptance
from rehearsal_pipeline.sql.queries.placeholders import for_server
from rehearsal_pipeline.sql.tokens import tokenize
from rehearsal_pipeline.stages.evidence.queries import query_content
from rehearsal_pipeline.stages.evidence.queries.discovery import MAX_PLACES, find_queries
from rehearsal_pipeline.stages.evidence.queries.query_files import query_files
from rehearsal_pipeline.workspace.settings import Settings

SQL = "SELECT a FROM t"
GO = f'package a\nconst q = "{SQL}"\n'


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(text.encode())


def read(root, files, *given):
    write(root, files)
    return query_files(Settings(root=root, queries=given or (".",)))


def words_sent(files):
    sent = {query.id: for_server(query.definition) for query in files.queries}
    return {
        name: "".join(t.text + " " for t in tokenize(sql)).strip("; ") for name, sql in sent.items()
    }


NAMED = {
    "sqlc": "-- name: One :one\nSELECT a FROM t WHERE b IN (sqlc.slice(b));\n\n"
    "-- name: Two :exec\nINSERT INTO t (a, b) VALUES (@a, @b);",
    "aiosql": "-- name: One(b)^\nSELECT a FROM t WHERE b IN (:b)\n\n"
    "-- name: Two<!\nINSERT INTO t (a, b) VALUES (:row.a, :row.b)",
    "pgtyped": "/* @name One\n @param bs -> (...) */\nSELECT a FROM t WHERE b IN :bs!;\n"
    "/*\n @name Two\n @param rows -> ((a!, b)...)\n*/\nINSERT INTO t (a, b) VALUES :rows;",
    "hugsql": "-- :name One :? :*\nSELECT a FROM t WHERE b IN (:v*:some-bs)\n\n"
    "-- :name- Two :! :n\nINSERT INTO t (a, b) VALUES :tuple*:rows",
}


@pytest.mark.parametrize("tool", NAMED)
@pytest.mark.parametrize("as_saved", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n")])
def test_each_named_query_is_a_consumer(tmp_path, tool, as_saved):
    files = read(tmp_path, {"q.sql": as_saved(NAMED[tool])})
    assert words_sent(files) == {
        "query:q/One": "SELECT a FROM t WHERE b IN ( $1 )",
        "query:q/Two": "INSERT INTO t ( a , b ) VALUES ( $1 , $2 )",
    }
    assert [first for first, _ in files.lines.values()] == [1, 4]


def test_a_file_with_one_name_keeps_its_id_and_no_statement_is_lost(tmp_path):
    files = {
        "one.sql": f"-- name: Only :one\n{SQL}",
        "top.sql": f"{SQL};\n-- name: A :one\nSELECT '\n-- name: X :one\n';\n"
        f"-- name: A :one\n{SQL}",
    }
    assert list(words_sent(read(tmp_path, files))) == [
        "query:one",
        "query:top",
        "query:top/A",
        "query:top/A~2",
    ]


def test_hugsql_text_parameters_and_code_are_left_open(tmp_path):
    text = '-- :name a\nSELECT :i*:columns, b::text FROM t\n--~ (when x "WHERE c = :c")\n'
    [query] = read(tmp_path, {"q.sql": text}).queries
    assert "SELECT ${columns}, b::text FROM t\n${clojure} WHERE c = :c" in query.definition
    assert not query.is_patchable


def test_accepting_a_file_accepts_its_queries_and_no_others():
    acceptance = Acceptance(rule="query:users", reason="retired")
    ids = ("query:users", "query:users/Get", "query:users~2/Get", "query:users.go/Get")
    assert [acceptance.covers(name, None) for name in ids] == [True, True, False, False]


def test_sqlx_files_are_read_and_a_damaged_one_is_searched(tmp_path):
    record = json.dumps({"db_name": "PostgreSQL", "query": SQL, "describe": {}})
    files = read(tmp_path, {".sqlx/query-1.json": record, ".sqlx/query-2.json": record[:-20]})
    assert [(q.path, q.definition) for q in files.queries] == [(".sqlx/query-1.json", SQL)]
    assert list(files.unread) == [".sqlx/query-2.json"]


APPLICATION = {
    "internal/store/orders.go": GO,
    "db/query/users.sql": SQL,
    "db/query/vendor/list.sql": SQL,
    "db/query/tests/list.sql": SQL,
    "db/query/migrations/list.sql": SQL,
}
NOT_THE_APPLICATION = {
    "go.mod": "module a",
    "vendor/lib/lib.go": GO,
    "web/node_modules/pg/a.js": f"run('{SQL}')",
    "env/pyvenv.cfg": "",
    "env/lib/a.py": f"run('{SQL}')",
    "internal/store/orders_test.go": GO,
    "tests/fixture.sql": SQL,
    "db/migrations/0001_fill.sql": "UPDATE t SET a = 1",
    "migration.sql": "ALTER TABLE t DROP a;",
    "db/tables.sql": "CREATE TABLE t (a int); CREATE VIEW v AS SELECT a FROM t;",
}


def test_of_a_whole_repository_only_the_application_is_read(tmp_path):
    files = read(tmp_path, APPLICATION | NOT_THE_APPLICATION)
    assert {query.path for query in files.queries} == APPLICATION.keys()
    assert files.left_out == {
        "vendor": "dependencies",
        "web/node_modules": "dependencies",
        "env": "dependencies",
        "tests": "tests",
        "internal/store/orders_test.go": "tests",
        "db/migrations": "migrations",
        "db/tables.sql": "schema",
        "migration.sql": "schema",
    }
    named = read(tmp_path, {}, "tests", "db/tables.sql", "db/migrations")
    assert (len(named.queries), named.left_out) == (3, {})


def test_the_places_with_queries_are_found(tmp_path):
    assert find_queries(tmp_path) == []
    others = {"shop/orders/models.py": "from django.db import models", "cmd/main.go": "package a"}
    write(tmp_path, APPLICATION | NOT_THE_APPLICATION | others | {"docs/example.sql": SQL})
    assert find_queries(tmp_path) == [tmp_path / p for p in ("db/query", "internal/store", "shop")]
    write(tmp_path, {f"internal/part{n}/a.go": GO for n in range(MAX_PLACES)})
    assert find_queries(tmp_path) == [tmp_path / p for p in ("db", "internal", "shop")]


def test_only_a_file_that_has_changed_is_parsed_again(tmp_path, monkeypatch):
    parsed, parse = [], query_content._content
    monkeypatch.setattr(
        query_content, "_content", lambda path, data: parsed.append(path.name) or parse(path, data)
    )
    monkeypatch.setattr(query_content, "MAX_QUERY_BYTES", 1000)
    monkeypatch.setattr(query_content, "_CLOCK_STEP", -1)
    log = f"LOG:  statement: {SQL}\n"
    read(tmp_path, {"a.sql": SQL, "b.go": GO, "large.log": log * 100, "small.log": log})
    read(tmp_path, {})
    assert parsed == ["a.sql", "b.go", "large.log", "small.log"]
    was = (tmp_path / "b.go").stat()
    write(tmp_path, {"b.go": GO.replace("a FROM", "b FROM"), "large.log": log * 101})
    os.utime(tmp_path / "b.go", ns=(was.st_atime_ns, was.st_mtime_ns))
    files = read(tmp_path, {})
    assert parsed[4:] == ["b.go", "large.log"]
    assert files.queries[-1].definition == "SELECT b FROM t"
    assert files.logs["large.log"].shapes[SQL].calls == 101

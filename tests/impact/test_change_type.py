"""What a change of type does to the column's values, and how its request is read."""

import json
from contextlib import contextmanager

import psycopg
import pytest
from support.project import (
    ORDERS,
    check,
    check_impact,
    check_packet,
    cli,
    effects,
    findings,
    request,
    rules,
    settings_for,
)

from rehearsal_pipeline.model.errors import InvalidInput, InvalidRequest
from rehearsal_pipeline.operations import open_operation
from rehearsal_pipeline.operations.change_type import ChangeType
from rehearsal_pipeline.report.summary import summary
from rehearsal_pipeline.stages.evidence.collect import collect_evidence
from rehearsal_pipeline.stages.request.parse import parse_change
from rehearsal_pipeline.workspace.settings import Settings

COLUMN = "column:shop.orders.total"


def table(kind, *values):
    rows = "".join(f"INSERT INTO shop.orders VALUES ({value});" for value in values)
    return f"CREATE SCHEMA shop; CREATE TABLE shop.orders (total {kind}); {rows}"


@contextmanager
def counted(folder, database, change, user="postgres", allowed=("shop.*",), **settings):
    given = settings_for(
        folder, None, source=(database.dsn(user),), count_values_in=allowed, **settings
    )
    with collect_evidence(change, given) as found:
        yield found


def test_which_conversions_keep_every_value(tmp_path):
    harmless = [
        ("int", "bigint"), ("int", "numeric(10)"), ("int", "float8"), ("int", "text"),
        ("varchar(20)", "varchar(21)"), ("varchar(20)", "text"), ("numeric(8,2)", "numeric(10,4)"),
        ("date", "timestamp"), ("int[]", "bigint[]"), ("uuid", "text"), ("mood", "text"),
    ]  # fmt: skip
    harmful = [
        ("bigint", "int"), ("int", "numeric(9)"), ("bigint", "float8"), ("int", "real"),
        ("varchar(20)", "varchar(19)"), ("text", "varchar(200000)"),
          ("numeric(8,2)", "numeric(8,3)"),
        ("numeric", "numeric(1000,500)"), ("timestamp", "date"), ("timestamp", "timestamp(3)"),
        ("json", "jsonb"), ("text", "int"), ("bigint[]", "int[]"), ("int", "positive"),
        ("text", "mood"), ("interval", "interval day"), ("text", "char(30)"), ("inet", "cidr"),
    ]  # fmt: skip
    pairs = harmless + harmful
    columns = ", ".join(f"c{number} {old}" for number, (old, _) in enumerate(pairs))
    schema = (
        "CREATE TYPE mood AS ENUM ('ok'); CREATE DOMAIN positive AS int CHECK (VALUE > 0); CREATE "
        f"TABLE t ({columns})"
    )
    with collect_evidence(
        request("drop_column", "t", "c0"), settings_for(tmp_path, schema)
    ) as found:
        operations = (
            ChangeType(request("change_type", "t", f"c{n}", to=new), found.experiment.sandbox)
            for n, (_, new) in enumerate(pairs)
        )
        assert [
            pair for pair, op in zip(pairs, operations, strict=True) if op.is_harmless
        ] == harmless


def test_a_harmless_widening_is_safe_as_written_and_its_limit_is_real(tmp_path, database):
    (tmp_path / "schema.sql").write_text(table("varchar(10)", "'a'"))
    (tmp_path / "q.sql").write_text(
        "SELECT total FROM shop.orders WHERE total > $1 ORDER BY 1; INSERT "
        "INTO shop.orders VALUES ($1)"
    )
    statement = "ALTER TABLE shop.orders ALTER total SET DATA TYPE varchar(20)"
    done = cli(
        tmp_path, "check", statement, "--source", "schema.sql", "--queries", "q.sql", "--json"
    )
    shown = json.loads(done.stdout)
    assert (done.returncode, shown["values"], shown["rewrites_table"]) == (0, "harmless", False)
    assert shown["findings"] == []
    assert any("cached plan" in limit for limit in shown["limits"])
    with database.connect() as client:
        client.execute(
            f"{table('varchar(10)')} PREPARE one AS SELECT total FROM shop.orders; {statement}"
        )
        with pytest.raises(psycopg.errors.FeatureNotSupported, match="cached plan"):
            client.execute("EXECUTE one")


@pytest.mark.parametrize(
    ("kind", "values", "to", "expected", "counts"),
    [
        ("numeric", (1, "2.00", "NULL"), {"to": "int"}, "clean", (2, 0, 0)),
        ("numeric", (1, 2.5, 3.5), {"to": "int"}, "lossy", (3, 0, 2)),
        ("text", ("'7'", "'007'", "'secret'"), {"to": "int"}, "failing", (3, 1, 1)),
        ("text", ("'abc'", "'abcd'"), {"to": "varchar(3)"}, "failing", (2, 1, 0)),
        ("numeric", (1.25, 1.255), {"to": "int", "using": "total * 100"}, "lossy", (2, 0, 1)),
        (
            "text",
            ("''", "'1'"),
            {"to": "int", "using": "nullif(total, '')::int"},
            "lossy",
            (2, 0, 1),
        ),
        ("bigint", (), {"to": "int"}, "unchecked", (0, 0, 0)),
        ("bigint", ("NULL",), {"to": "int"}, "unchecked", (0, 0, 0)),
    ],
)
def test_values_are_counted_in_the_source_and_none_is_no_evidence(
    tmp_path, database, kind, values, to, expected, counts
):
    database.execute(table(kind, *values))
    before = database.comparable_dump()
    with counted(tmp_path, database, request("change_type", **to)) as found:
        assert (found.evidence.values, tuple(found.notes.counted.model_dump().values())) == (
            expected,
            counts,
        )
        assert any(gap.severity == "missing" for gap in found.evidence.gaps) == (
            expected == "unchecked"
        )
        assert b"secret" not in found.evidence.canonical() + found.notes.canonical()
    assert database.comparable_dump() == before


def test_nothing_is_counted_without_leave_or_through_a_policy(tmp_path, database):
    database.execute(f"""{table("bigint", 1, 2**40)}
      CREATE ROLE t_reader LOGIN IN ROLE pg_read_all_stats;
        GRANT USAGE ON SCHEMA shop TO t_reader; GRANT SELECT ON shop.orders TO t_reader;
        ALTER TABLE shop.orders ENABLE ROW LEVEL SECURITY;
          CREATE POLICY small ON shop.orders USING (ctid = '(0,1)')""")
    (tmp_path / "policy.toml").write_text(
        'name = "a"\nversion = 1\n[tables]\ndeny = ["shop.orders"]'
    )
    for how in (
        {"allowed": ()},
        {"allowed": ("shop.other",)},
        {"policy": "policy.toml"},
        {"user": "t_reader"},
    ):
        with counted(tmp_path, database, request("change_type", to="int"), **how) as found:
            assert (found.evidence.values, found.notes.counted) == ("unchecked", None)


def test_supplied_rows_can_convict_but_never_acquit(tmp_path):
    change = request("change_type", to="int")
    clean = check(tmp_path, table("text", "'1'"), request=change)
    assert (clean.state, effects(clean)[COLUMN], clean.packet.decision.risk.level) == (
        "review_required",
        "unknown",
        "medium",
    )
    failing = check(tmp_path, table("text", "'1'", "'secret'"), request=change)
    assert (rules(failing), effects(failing)[COLUMN]) == (
        {"inexact_conversion": "blocked"},
        "breaks",
    )
    assert failing.impact.direct_change == "refused"
    assert "secret" not in json.dumps([summary(failing), failing.artifacts])


def test_a_conversion_by_the_sessions_time_zone_needs_review_until_the_zone_is_named(tmp_path):
    schema = "ALTER DATABASE d SET timezone = 'Europe/Berlin';" + table(
        "timestamp", "'2024-06-01 12:00'"
    )
    queries = {
        "hour": "SELECT extract(hour FROM total)::int FROM shop.orders",
        "span": "SELECT max(total) - min(total) FROM shop.orders",
    }
    implied = check(tmp_path, schema, queries, request("change_type", to="timestamptz"))
    assert rules(implied)["time_zone"] == "review_required"
    assert effects(implied)["query:span"] == "changes"  # across a change of the clocks
    named = check(
        tmp_path,
        schema,
        queries,
        request("change_type", to="timestamptz", using="total AT TIME ZONE 'UTC'"),
    )
    assert "time_zone" not in rules(named)
    assert effects(named)["query:hour"] == "changes"


def test_hazards_show_without_rows_and_patches_cast_back_where_needed(tmp_path):
    queries = {
        "divides": (
            "SELECT id FROM shop.orders WHERE status = 'rare' AND total / 100 = $1 AND total > 5"
        ),
        "compares": "SELECT id FROM shop.orders WHERE total > $1 ORDER BY total",
        "star": "SELECT * FROM shop.orders",
    }
    found = findings(check_packet(tmp_path, ORDERS, queries, request("change_type", to="numeric")))
    assert [found[f"query:{name}"].effect for name in queries] == [
        "changes",
        "unaffected",
        "changes",
    ]
    assert found["query:divides"].view_sql.endswith("total::integer / 100 = $1 AND total > 5")
    assert (
        found["query:star"].patched_sql
        == "SELECT id, status, total::integer, note FROM shop.orders"
    )


def test_a_domain_that_refuses_null_breaks_an_insert_that_leaves_the_column_out(tmp_path):
    schema = f"CREATE DOMAIN required AS text NOT NULL; {ORDERS}"
    queries = {"omits": "INSERT INTO shop.orders (total) VALUES (1)"}
    proof = check(tmp_path, schema, queries, request("change_type", column="note", to="required"))
    assert (proof.state, effects(proof)["query:omits"]) == ("review_required", "breaks")


def test_a_quotient_that_is_compared_with_a_distant_value_is_not_called_safe(tmp_path):
    conditions = {
        "near": "total / 2 = 500",
        "far": "total / id / 7 = 91",
        "safe": "total * 2 = 500",
    }
    queries = {name: f"SELECT id FROM shop.orders WHERE {sql}" for name, sql in conditions.items()}
    found = effects(check_impact(tmp_path, ORDERS, queries, request("change_type", to="numeric")))
    assert [found[f"query:{name}"] for name in queries] == ["changes", "unknown", "unaffected"]


def test_the_fields_of_a_request_stay_a_type_and_an_expression(tmp_path):
    refused = [
        ({"to": "int; DROP TABLE shop.orders"}, "not the name of a type"),
        ({"to": "int DEFAULT 1"}, "not the name of a type"),
        ({"to": "serial"}, "does not exist"),
        ({"to": "point"}, "has no cast"),
        ({"to": "bigint", "using": "1, DROP note"}, "not one SQL expression"),
        ({"to": "bigint", "using": "1) = 0), ADD CHECK ((1"}, "not one SQL expression"),
        ({"to": "bigint", "using": "(SELECT 1)"}, "subquery"),
        ({"to": "bigint", "using": "missing"}, "does not exist"),
        ({"to": "bigint", "using": "random()"}, "volatile"),
        ({"to": "bigint", "using": "note"}, "does not give bigint"),
        ({"to": "bigint", "new_column": "n"}, "dual_write"),
    ]
    with pytest.raises(InvalidInput, match="no strategy guess"):
        request("change_type", to="bigint", strategy="guess")
    with collect_evidence(request("drop_column"), settings_for(tmp_path, ORDERS)) as found:
        for fields, message in refused:
            with pytest.raises(InvalidRequest, match=message):
                open_operation(request("change_type", **fields), found.experiment.sandbox)
        noted = request(
            "change_type", to="BIGINT -- wider", using="orders.total -- as it is\n + 0;"
        )
        assert open_operation(noted, found.experiment.sandbox).experiment.target.statement.endswith(
            "TYPE bigint USING (total + 0)"
        )


@pytest.mark.parametrize(
    ("sql", "fields"),
    [
        ("ALTER TABLE t DROP COLUMN IF EXISTS type CASCADE", {"operation": "drop_column"}),
        (
            'alter table t alter type type text collate "C";',
            {"operation": "change_type", "to": 'text collate "C"'},
        ),
        (
            "ALTER TABLE t ALTER COLUMN type SET DATA TYPE s.type USING type::s.type",
            {"operation": "change_type", "to": "s.type", "using": "type::s.type"},
        ),
    ],
)
def test_a_statement_is_the_same_request_as_its_fields(sql, fields):
    assert parse_change(sql, "a.sql", Settings()) == request(table="t", column="type", **fields)

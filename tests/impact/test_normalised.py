"""Statements with parameters in place of their values, as a log has them."""

from collections import Counter

import pytest
from support.normalised import SCHEMA, STATEMENTS, send
from support.project import findings, run_until, settings_for

from rehearsal_pipeline.sql.queries.placeholders import for_server
from rehearsal_pipeline.sql.redaction.logged import shape_of, with_lists_of_one
from rehearsal_pipeline.sql.syntax import try_parse
from rehearsal_pipeline.stages.request.parse import parse_change
from rehearsal_pipeline.workspace.settings import Settings


def judged(change, settings, stage="impact"):
    """Each query's finding, by its text."""
    proof = run_until(stage, parse_change(change, "change.sql", settings), settings)
    assert [gap.code for gap in proof.evidence.gaps if gap.severity != "blind_spot"] == []
    found = findings(proof)
    return {c.definition: found[c.id] for c in proof.evidence.consumers if c.kind == "query"}


def logging(database, folder, statements, schema=SCHEMA):
    database.execute(schema)
    database.keep_log()
    send(database, statements)
    return Settings(root=folder, source=(database.dsn(),))


def others(found, effect):
    """Those with another effect, or that PostgreSQL did not resolve."""
    return {
        sql: finding.reason
        for sql, finding in found.items()
        if finding.effect != effect or "cannot be run" in finding.reason
    }


def test_ordinary_statements_are_judged_exactly(tmp_path, database):
    settings = logging(database, tmp_path, STATEMENTS)
    unrelated = judged("ALTER TABLE parcel RENAME note TO remark", settings)
    assert (len(unrelated), others(unrelated, "unaffected")) == (len(STATEMENTS), {})
    assert others(judged("ALTER TABLE parcel RENAME weight TO grams", settings), "breaks") == {}


def test_so_are_those_that_we_took_the_values_out_of(tmp_path):
    shapes = [with_lists_of_one(shape_of(line)) for line in STATEMENTS]
    settings = settings_for(tmp_path, SCHEMA, {f"q{n}": sql for n, sql in enumerate(shapes)})
    assert others(judged("ALTER TABLE parcel RENAME weight TO grams", settings), "breaks") == {}


def test_a_whole_migration_and_a_patch_use_the_same_types(tmp_path, database):
    wanted = ("sum(CASE WHEN paid", "SET (weight", "v(id, w, s, d)", "extract(dow", "json_build")
    chosen = [line for line in STATEMENTS if any(part in line for part in wanted)]
    settings = logging(database, tmp_path, chosen)
    harmless = judged("ALTER TABLE parcel DROP note; ALTER TABLE parcel ADD extra int", settings)
    assert (len(harmless), others(harmless, "unaffected")) == (len(wanted), {})
    harmful = judged("ALTER TABLE parcel DROP weight; ALTER TABLE parcel ADD extra int", settings)
    assert others(harmful, "breaks") == {}
    patched = judged("ALTER TABLE parcel RENAME weight TO grams", settings, "packet")
    assert [f.patch_note for f in patched.values() if "grams" not in (f.patched_sql or "")] == []


# With its own values, each of these gives another result or fails after the change.
HIDDEN = {
    "sent_at TYPE date": [
        "SELECT to_char(sent_at, 'HH24') FROM parcel",
        "SELECT id FROM parcel WHERE extract(hour FROM sent_at) = 9",
        "SELECT count(*) FROM parcel GROUP BY date_trunc('hour', sent_at)",
        "SELECT date_part('hour', s.at) FROM (SELECT sent_at AS at FROM parcel) s",
    ],
    "due TYPE timestamp": [
        "SELECT id FROM parcel WHERE due + 7 > current_date",
        "SELECT json_build_object('d', due) FROM parcel",
    ],
    "data TYPE json": [
        "SELECT data ->> 'a' FROM parcel",
        "SELECT data #>> '{a}' FROM parcel",
    ],
    "weight TYPE numeric": [
        "SELECT sum(CASE WHEN weight / 2 = 1 THEN 1 ELSE 0 END) FROM parcel",
        "UPDATE parcel SET weight = CASE WHEN paid THEN 1.5 ELSE 2 END",
        "UPDATE parcel SET weight = v.w FROM (VALUES (1, 2.5)) v(id, w) WHERE v.id = parcel.id",
        "SELECT concat('w', weight / 2) FROM parcel",
    ],
    "weight TYPE text": [
        "SELECT id FROM parcel WHERE weight = ANY (ARRAY[1, 2])",
        "SELECT id FROM parcel WHERE NULL IS NULL OR weight = 3",
        "SELECT id FROM parcel WHERE 60 * 60 < weight",
    ],
}


@pytest.mark.parametrize("action", HIDDEN)
def test_a_lost_value_or_type_clears_no_change_that_it_could_hide(tmp_path, database, action):
    unrelated = "SELECT sum(CASE WHEN paid THEN 1 ELSE 0 END), to_char(now(), 'HH24') FROM parcel"
    schema = "\n".join(line for line in SCHEMA.splitlines() if "INDEX" not in line)
    settings = logging(database, tmp_path, [*HIDDEN[action], unrelated], schema)
    lone = f"ALTER TABLE parcel ALTER {action}"
    whole = [f"{lone}; CREATE TABLE other ()"] if "date" in action or "numeric" in action else []
    for change in (lone, *whole):
        proof = run_until("impact", parse_change(change, "change.sql", settings), settings)
        effects = {f.id: f.effect for f in proof.impact.findings}
        clear = Counter(
            c.definition
            for c in proof.evidence.consumers
            if c.kind == "query" and effects[c.id] == "unaffected"
        )
        assert list(clear) == [shape_of(unrelated)]


def test_nor_does_one_in_a_file_though_a_field_that_is_spelled_out_may(tmp_path):
    lost = "SELECT id FROM parcel WHERE extract($1 FROM due) = $2"
    formatted = "SELECT id FROM parcel WHERE to_char(due, $1) = $2"
    spelled = "SELECT id FROM parcel WHERE extract(epoch FROM due) > 0"
    queries = {"lost": lost, "formatted": formatted, "spelled": spelled}
    settings = settings_for(tmp_path, "CREATE TABLE parcel (id int, due date)", queries)
    change = parse_change("ALTER TABLE parcel ALTER due TYPE timestamp", "change.sql", settings)
    found = findings(run_until("impact", change, settings))
    assert [found[f"query:{name}"].effect for name in queries] == ["unknown"] * 2 + ["unaffected"]


def test_a_wider_column_of_the_same_kind_is_cleared(tmp_path, database):
    statements = [
        "SELECT id FROM parcel WHERE customer_id = ANY (ARRAY[1, 2]) AND code LIKE 'a%' ESCAPE '!'",
        "SELECT to_char(customer_id, '000'), split_part(code, '-', 1) FROM parcel",
        "SELECT p.id FROM parcel p JOIN (VALUES (1), (2)) v(n) ON n = customer_id",
    ]
    settings = logging(database, tmp_path, statements)
    for action in ("customer_id TYPE bigint", "code TYPE text"):
        assert others(judged(f"ALTER TABLE parcel ALTER {action}", settings), "unaffected") == {}


def test_any_overload_may_be_the_one_that_was_called(tmp_path, database):
    overloads = """
        CREATE FUNCTION label(text) RETURNS text LANGUAGE sql AS 'SELECT $1';
        CREATE FUNCTION label(int) RETURNS text LANGUAGE plpgsql
          AS 'BEGIN RETURN (SELECT note FROM parcel WHERE id = $1); END'"""
    settings = logging(database, tmp_path, ["SELECT label(5)"], SCHEMA + overloads)
    for change in ("ALTER TABLE parcel RENAME note TO remark", "DROP FUNCTION label(int)"):
        [finding] = judged(change, settings).values()
        assert finding.effect != "unaffected"


def test_repetitions_share_their_parameters_and_other_uses_do_not():
    sql = "SELECT p.a / $1, $2 FROM p WHERE a > $3 GROUP BY GROUPING SETS ((a / $4), ())"
    assert for_server(sql) == sql.replace("$4", "$1")


@pytest.mark.parametrize(
    "logged",
    [
        "SELECT a FROM t, JSON_TABLE(data, $1 COLUMNS (a int PATH $2 DEFAULT $3 ON EMPTY)) j",
        "WITH RECURSIVE t AS (TABLE u) CYCLE n SET c TO $1 DEFAULT $2 USING p SELECT n FROM t",
    ],
)
def test_a_constant_stands_in_where_later_versions_take_no_parameter(logged):
    assert try_parse(logged) is None
    assert try_parse(for_server(logged)) is not None

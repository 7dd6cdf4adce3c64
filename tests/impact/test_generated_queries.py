"""Generated queries and renames. The product sees no rows; an independent server judges it."""

import tempfile
from contextlib import suppress
from pathlib import Path

import psycopg
from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st
from support.project import check, findings, rename

from rehearsal_pipeline.report.wording import in_words

COLUMNS = {"t": ["id", "a", "b"], "u": ["id", "a", "c"], "w": ["k", "b", "c"]}
NAMES = ["id", "a", "b", "c", "k"]
SCHEMA = """
    CREATE TABLE t (id int, a int, b int);
    CREATE TABLE u (id int, a int, c int);
    CREATE TABLE w (k int, b int, c int);
"""
ROWS = """
    INSERT INTO t VALUES (1, 2, 3), (2, 2, 1), (3, 5, NULL), (4, 1, 4), (5, NULL, 2);
    INSERT INTO u VALUES (1, 2, 4), (2, 3, 3), (4, 4, 1), (6, 1, NULL);
    INSERT INTO w VALUES (1, 3, 4), (3, 1, 2), (5, 2, 5), (7, NULL, 3);
"""
tables = st.sampled_from(["t", "t", "u", "w"])


@st.composite
def source(draw, alias):
    """Something to select from, and its columns."""
    table = draw(tables)
    columns = COLUMNS[table]
    form = draw(st.sampled_from(["{t}"] * 3 + ["(SELECT * FROM {t})", "(SELECT {all} FROM {t})"]))
    return f"{form.format(t=table, all=', '.join(columns))} {alias}", columns


@st.composite
def select(draw, outer=(), depth=0, single=False):
    first, second = f"x{depth}", f"y{depth}"
    text, columns = draw(source(first))
    scope = [(first, name) for name in columns]
    if join := draw(st.sampled_from(["", "", "natural", "using", "on"])):
        other, others = draw(source(second))
        shared = [name for name in columns if name in others]
        kind = draw(st.sampled_from(["", "LEFT", "FULL"]))
        text += {
            "natural": f" NATURAL {kind} JOIN {other}",
            "using": f" {kind} JOIN {other} USING ({shared[0]})",
            "on": f" {kind} JOIN {other} ON {first}.{columns[1]} = {second}.{others[0]}",
        }[join]
        scope += [(second, name) for name in others]

    def column():
        alias, name = draw(st.sampled_from([*scope, *scope, *outer]))
        alone = sum(other == name for _, other in scope) < 2
        return name if alone and draw(st.integers(0, 3)) else f"{alias}.{name}"

    def condition():
        if depth == 0 and draw(st.booleans()):
            inner = draw(select(scope, depth + 1, single=True))
            return draw(st.sampled_from([f"{column()} IN ({inner})", f"EXISTS ({inner})"]))
        return f"{column()} {draw(st.sampled_from('<>='))} {draw(st.sampled_from([column(), '2']))}"

    label, key = draw(st.sampled_from(NAMES)), draw(st.sampled_from(NAMES))
    outputs = [column(), f"{column()} + 1 AS {label}"]
    if not single:
        outputs += ["*", f"{first}.*", f"to_jsonb({first})", f"to_jsonb({first}) ->> '{key}'"]
        outputs += [f"{first}::text", f"{column()}, {column()}", f"sum({column()})"]
    shown = draw(st.sampled_from(outputs))
    where = f" WHERE {condition()}" if draw(st.booleans()) else ""
    grouped = f" GROUP BY {label}" if " AS " in shown and draw(st.booleans()) else ""
    return f"SELECT {shown} FROM {text}{where}{grouped}"


@st.composite
def write(draw):
    table = draw(tables)
    one, two = (draw(st.sampled_from(COLUMNS[table])) for _ in range(2))
    inner = draw(select([(table, name) for name in COLUMNS[table]], 1, single=True))
    statement = draw(
        st.sampled_from(
            [
                f"UPDATE {table} SET {one} = {two} + 1 WHERE {two} IN ({inner})",
                f"DELETE FROM {table} WHERE {one} IN ({inner})",
                f"INSERT INTO {table} ({one}) VALUES (9)",
                f"INSERT INTO {table} VALUES (7, 8, 9)",
            ]
        )
    )
    return statement + draw(st.sampled_from(["", " RETURNING *", f" RETURNING {two}"]))


def outcome(connection, statement):
    with suppress(psycopg.Error), connection.transaction(force_rollback=True):
        cursor = connection.execute(statement)
        labels = [column.name for column in cursor.description or ()]
        rows = [cursor.fetchall() if labels else []]
        rows += [connection.execute(f"TABLE {table}").fetchall() for table in COLUMNS]
        return labels, [sorted(map(repr, part)) for part in rows]
    return None


def test_nothing_affected_is_called_unaffected_and_no_patch_changes_a_result(server):
    seen = {"affected": 0, "unaffected": 0, "patched": 0}

    @seed(20261225)
    @settings(
        max_examples=8,
        deadline=None,
        database=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(
        st.sampled_from(COLUMNS["t"]),
        st.sampled_from(["c", "k", "fresh"]),
        st.lists(st.one_of(select(), select(), write()), min_size=30, max_size=30),
    )
    def holds(old, new, statements):
        queries = {f"q{number}": text for number, text in enumerate(dict.fromkeys(statements))}
        with tempfile.TemporaryDirectory() as folder:
            proof = check(Path(folder), SCHEMA, queries, rename("public.t", old, new))
        assert proof.state == "verified", in_words(proof.reason)
        found = {text: findings(proof)[f"query:{name}"] for name, text in queries.items()}
        with server.another().connect() as connection:
            connection.execute(SCHEMA + ROWS)
            before = {text: outcome(connection, text) for text in found}
            working = {text: finding for text, finding in found.items() if before[text]}
            for script in (proof.artifacts["migration.sql"], proof.impact.script):
                connection.execute(script)
                for text, finding in working.items():
                    assert outcome(connection, finding.view_sql or text) == before[text] or (
                        script == proof.impact.script and not finding.view_sql
                    ), finding.view_sql
            for text, finding in working.items():
                after = outcome(connection, text)
                seen["affected" if after != before[text] else "unaffected"] += 1
                if after != before[text]:
                    assert finding.effect in ("breaks", "changes", "unknown"), text
                assert (finding.effect == "breaks") == (after is None), text
                if finding.patched_sql:
                    seen["patched"] += 1
                    assert outcome(connection, finding.patched_sql) == before[text], (
                        finding.patched_sql
                    )

    holds()
    assert min(seen.values()) >= 25, seen

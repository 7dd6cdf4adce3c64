"""Made-up schemas, queries and histories, the same in every run."""

import random


def schema(tables, chance):
    """Each table has a sequence, a key to an earlier one and an index. Some have more."""
    yield "CREATE SCHEMA app;"
    for n in range(tables):
        parent = f" REFERENCES app.t{chance.randrange(n)}" if n else ""
        yield (
            f"CREATE TABLE app.t{n} (id serial PRIMARY KEY, parent_id int{parent}, "
            "name text NOT NULL, status varchar(20) NOT NULL DEFAULT 'new', "
            "amount numeric(12, 2), created_at timestamptz NOT NULL DEFAULT now());"
        )
        yield f"CREATE INDEX ON app.t{n} (parent_id);"
        if n % 10 == 0:
            yield f"CREATE VIEW app.v{n} AS SELECT id, name, amount FROM app.t{n};"
        if n % 20 == 0:
            yield (
                f"CREATE FUNCTION app.f{n}() RETURNS numeric LANGUAGE plpgsql AS "
                f"$$ BEGIN RETURN (SELECT sum(amount) FROM app.t{n}); END $$;"
            )


def everyday_query(table, other, chance):
    number = chance.randrange(1, 9)
    return chance.choice(
        [
            f"SELECT id, name, amount FROM app.t{table} WHERE id = {number}",
            f"SELECT id, name FROM app.t{table} WHERE status = 'new' ORDER BY id LIMIT {number}",
            f"SELECT status, sum(amount) FROM app.t{table} WHERE id > {number} GROUP BY status",
            f"SELECT a.name, b.name FROM app.t{table} a JOIN app.t{other} b ON b.parent_id = a.id",
            f"SELECT a.id, a.amount FROM app.t{table} a LEFT JOIN app.t{other} b USING (id)",
            f"UPDATE app.t{table} SET status = 'done' WHERE id = {number}",
        ]
    )


def wide(tables):
    """Ten queries for each table. One in fifty uses the table under change."""
    chance = random.Random(1)
    others = lambda: chance.randrange(1, tables)  # noqa: E731
    queries = [
        everyday_query(others() if n % 50 else 0, others(), chance) for n in range(tables * 10)
    ]
    return list(schema(tables, chance)), queries


def joins():
    """A hundred queries of 5 to 15 joins. All use the table, and every other one the column."""
    chance, queries = random.Random(1), []
    for n in range(100):
        joined = chance.sample(range(1, 40), chance.randint(5, 15))
        clauses = (
            f"JOIN app.t{t} ON t{t}.id = t{p}.id"
            for p, t in zip([0, *joined], joined, strict=False)
        )
        shown = f"t0.{'amount' if n % 2 else 'name'}, t{joined[-1]}.status"
        queries.append(f"SELECT {shown} FROM app.t0 {' '.join(clauses)} WHERE t0.id > {n % 5}")
    return list(schema(40, chance)), queries


def history(length):
    """Each migration's name, script and down script, and whether it stalls. One in ten does."""
    for n in range(length):
        table, earlier = f"t{n // 5}", f"t{max(n // 5 - 1, 0)}"
        how = "CONCURRENTLY " if n % 10 == 2 else ""
        up, down = [
            (
                f"CREATE TABLE {table} (id bigserial PRIMARY KEY, name text NOT NULL, "
                f"parent_id bigint REFERENCES {earlier}, created_at timestamptz DEFAULT now());\n"
                f"CREATE INDEX {table}_parent ON {table} (parent_id);",
                f"DROP TABLE {table};",
            ),
            (f"ALTER TABLE {table} ADD note text;", f"ALTER TABLE {table} DROP note;"),
            (
                f"CREATE INDEX {how}{table}_name ON {table} (name);",
                f"DROP INDEX {table}_name;",
            ),
            (
                f"CREATE VIEW v{n // 5} AS SELECT id, name FROM {table};",
                f"DROP VIEW v{n // 5};",
            ),
            (
                f"ALTER TABLE {table} ADD status text NOT NULL DEFAULT 'new';",
                f"ALTER TABLE {table} DROP status;",
            ),
        ][n % 5]
        yield f"{n + 1:06}_step", up, down, n % 10 == 7

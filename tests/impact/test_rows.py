"""Generated rows satisfy the schema, and are the same every time."""

import pytest
from support.project import rename, settings_for

from rehearsal_pipeline.stages.evidence.collect import collect_evidence

SCHEMA = r"""
    CREATE SCHEMA shop;
    CREATE TYPE shop.size AS ENUM ('s', 'm');
    CREATE TYPE shop.pair AS (a int, b text);
    CREATE DOMAIN shop.email AS text CHECK (VALUE ~* '^[^@\s]+@[^@\s]+\.[a-z]{2,}$');
    CREATE DOMAIN shop.year AS int NOT NULL CHECK (VALUE BETWEEN 1901 AND 2155);
    CREATE TABLE shop.teams (id int PRIMARY KEY, lead int NOT NULL UNIQUE);
    CREATE TABLE shop.people (
        id int PRIMARY KEY, team int NOT NULL REFERENCES shop.teams,
        boss int REFERENCES shop.people,
        email shop.email NOT NULL UNIQUE, born shop.year);
    ALTER TABLE shop.teams ADD FOREIGN KEY (lead) REFERENCES shop.people;
    CREATE TABLE shop.items (
        tenant uuid, code char(3) CHECK (code ~ '^[A-Z]{3}$'), PRIMARY KEY (tenant, code),
        size shop.size NOT NULL, sizes shop.size[] NOT NULL, pair shop.pair NOT NULL,
        iban text NOT NULL CHECK (length(iban) = 22),
        url text NOT NULL CHECK (url LIKE 'https://%'),
        share numeric(3, 3) NOT NULL CHECK (share > 0),
        during tstzrange NOT NULL, host inet NOT NULL,
        document jsonb NOT NULL, raw bytea NOT NULL, flags bit(3) NOT NULL, spot point NOT NULL,
        EXCLUDE USING gist (during WITH &&));
    CREATE TABLE shop.orders (
        id bigint GENERATED ALWAYS AS IDENTITY, day date NOT NULL,
        due date NOT NULL CHECK (due > day),
        person int NOT NULL REFERENCES shop.people, tenant uuid NOT NULL, code char(3) NOT NULL,
        status text NOT NULL CHECK (status IN ('open', 'paid')), paid_at timestamptz,
        total int NOT NULL CHECK (total >= 1000 AND total % 2 = 0), PRIMARY KEY (id, day),
        CHECK ((status = 'paid') = (paid_at IS NOT NULL)),
        FOREIGN KEY (tenant, code) REFERENCES shop.items
    ) PARTITION BY RANGE (day);
    CREATE TABLE shop.orders_1999 PARTITION OF shop.orders
        FOR VALUES FROM ('1999-01-01') TO ('1999-02-01');
    CREATE TABLE shop.orders_2031 PARTITION OF shop.orders
        FOR VALUES FROM ('2031-01-01') TO ('2032-01-01') PARTITION BY HASH (id);
    CREATE TABLE shop.orders_odd PARTITION OF shop.orders_2031
        FOR VALUES WITH (MODULUS 2, REMAINDER 1);
    CREATE TABLE shop.unrelated (a int);
"""
TABLES = ("teams", "people", "items", "orders_1999", "orders_odd")
KEYS = """SELECT format('ALTER TABLE %s ADD %s', conrelid::regclass, pg_get_constraintdef(oid))
    FROM pg_constraint WHERE contype = 'f' AND conparentid = 0"""


def generated(folder, schema=SCHEMA):
    with collect_evidence(rename(), settings_for(folder, schema)) as found:
        found.experiment.generate_rows(found.evidence.consumers)
        with found.experiment.sandbox.copy() as session:
            for (again,) in session.execute(KEYS):
                session.execute(again)  # adding a key checks every row against it
            with session.scratch():
                row = found.experiment.maker(session).another(
                    found.experiment.target.table, "total"
                )
            tables = (name for name in (*TABLES, "unrelated") if f"shop.{name} " in schema)
            return {name: session.execute(f"TABLE shop.{name}") for name in tables}, row


def test_rows_satisfy_types_domains_checks_keys_cycles_and_bounds(tmp_path):
    rows, another = generated(tmp_path)
    assert {name: len(rows[name]) >= 4 for name in TABLES} == dict.fromkeys(TABLES, True)
    assert rows["unrelated"] == []
    assert another is not None
    assert generated(tmp_path)[0] == rows


@pytest.mark.parametrize(
    "orders",
    [
        "id int PRIMARY KEY REFERENCES shop.teams, total int",
        "id int PRIMARY KEY, total int NOT NULL REFERENCES shop.orders",
        "total int GENERATED ALWAYS AS IDENTITY",
        "id int NOT NULL, total int GENERATED ALWAYS AS (id * 2) STORED CHECK (total > 20000)",
    ],
)
def test_one_more_row_can_be_made(tmp_path, orders):
    schema = f"""CREATE SCHEMA shop; CREATE TABLE shop.teams (id serial PRIMARY KEY);
        CREATE TABLE shop.orders ({orders});"""
    assert generated(tmp_path, schema)[1] is not None

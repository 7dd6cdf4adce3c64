"""One schema, and a change to it by each operation."""

from dataclasses import dataclass, field

from support.project import request

SCHEMA = """
    CREATE SCHEMA shop;
    CREATE TABLE shop.people (login text PRIMARY KEY, account int NOT NULL);
    CREATE TABLE shop.orders (
        id serial PRIMARY KEY,
        account int,
        login text NOT NULL REFERENCES shop.people,
        total int NOT NULL DEFAULT 7 CHECK (total > 0),
        note text,
        touched int NOT NULL DEFAULT 0);
    CREATE TABLE shop.lines (order_id int REFERENCES shop.orders ON DELETE CASCADE);
    CREATE INDEX orders_total ON shop.orders (total, id);
    COMMENT ON COLUMN shop.orders.note IS 'Free text.';
    CREATE FUNCTION shop.touch() RETURNS trigger LANGUAGE plpgsql AS $$
        BEGIN NEW.touched := OLD.touched + 1; RETURN NEW; END $$;
    CREATE TRIGGER touch BEFORE UPDATE ON shop.orders FOR EACH ROW EXECUTE FUNCTION shop.touch();
    CREATE FUNCTION shop.largest() RETURNS bigint LANGUAGE plpgsql AS $$
        BEGIN RETURN (SELECT max(total) FROM shop.orders); END $$;
    CREATE VIEW shop.listing WITH (security_barrier)
      AS SELECT id, login, total, note FROM shop.orders;
    CREATE MATERIALIZED VIEW shop.spend AS SELECT login, count(*) FROM shop.listing GROUP BY login;
    CREATE UNIQUE INDEX ON shop.spend (login);
    GRANT USAGE ON SCHEMA shop TO l_clerk;
    GRANT SELECT ON shop.listing, shop.spend TO l_clerk;
    GRANT SELECT (id, total) ON shop.orders TO l_clerk;
    ALTER DEFAULT PRIVILEGES IN SCHEMA shop GRANT ALL ON TABLES TO l_later;
    INSERT INTO shop.people VALUES ('a', 1), ('b', 1), ('c', 2);
    INSERT INTO shop.orders (account, login, total, note)
      VALUES (1, 'a', 10, 'x'), (2, 'c', 20, NULL);
    INSERT INTO shop.lines VALUES (1);
"""


@dataclass
class Life:
    request: object
    write: str  # in the new shape
    read: str  # of the third row, after the contract
    value: object
    settings: dict = field(default_factory=dict)


def insert(into, columns, values):
    return f"INSERT INTO shop.{into} (login, {columns}) VALUES ('b', {values})"


LIVES = {
    "rename": Life(
        request("rename_column", to="amount"), insert("orders_compat", "amount", 30), "amount", 30
    ),
    "rename by dual-write": Life(
        request("rename_column", to="amount", strategy="dual_write"),
        insert("orders", "amount", 30),
        "amount",
        30,
    ),
    "drop": Life(
        request("drop_column", column="note"), insert("orders_compat", "total", 30), "total", 30
    ),
    "retype": Life(
        request("change_type", to="bigint"),
        insert("orders", "total", 30),
        "pg_typeof(total)::text",
        "bigint",
    ),
    "retype a key by dual-write": Life(
        request("change_type", column="id", to="bigint", strategy="dual_write"),
        insert("orders", "total", 30),
        "id_int8",
        3,
    ),
    "replace": Life(
        request(
            "replace_column",
            column="account",
            to="login",
            mapping="shop.people",
            invariants={"accounts": ("SELECT count(DISTINCT account) FROM shop.orders")},
        ),
        insert("orders", "account", 1),
        "login",
        "b",
        settings={"sample_rows": 10},
    ),
}

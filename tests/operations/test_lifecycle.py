"""Every operation, with plain psql on a server of its own: migrate, write, roll back, migrate
again, contract, and undo the contract."""

from dataclasses import replace
from typing import Literal

import pytest
from support.lives import LIVES, SCHEMA
from support.project import APPLICATION, ORDERS, check, contract_of, deploy, effects, request

from rehearsal_pipeline.expand_contract.view import CompatView, ViewColumn, columns_of
from rehearsal_pipeline.impact.delta.conversion import find_conversion
from rehearsal_pipeline.model.records.request import Request
from rehearsal_pipeline.operations.base import KINDS, Operation
from rehearsal_pipeline.report.wording import in_words
from rehearsal_pipeline.sql import script
from rehearsal_pipeline.sql.tokens import scan


@pytest.fixture(scope="module", autouse=True)
def _roles(server):
    server.execute("CREATE ROLE l_clerk LOGIN; CREATE ROLE l_later")


def test_every_operation_has_a_life_here():
    assert {life.request.operation for life in LIVES.values()} == KINDS.keys() - {"contract"}


def test_a_new_operation_is_one_class(tmp_path, monkeypatch):
    monkeypatch.setitem(KINDS, "widen_column", None)  # so that it is taken out again

    class WidenRequest(Request):
        operation: Literal["widen_column"]

    class WidenColumn(Operation):
        name = "widen_column"

        def target(self):
            column = self.column
            with self.sandbox.original() as session:
                found = find_conversion(
                    session, column.schema, column.table, column.old, "bigint", None
                )
            return replace(column, statement=column.altering(found.clause), conversion=found)

        def expand_step(self, evidence):
            wider = ViewColumn(evidence.column, "bigint", self.experiment.target.conversion.of())
            return CompatView(
                evidence, columns_of(evidence) | {evidence.column: wider}, "Is wider.", ()
            )

        def contract_step(self, contract):
            raise NotImplementedError

    proof = check(
        tmp_path, ORDERS, {"shows": "SELECT total FROM shop.orders"}, request("widen_column")
    )
    assert (proof.state, proof.request.title) == ("verified", "Widen shop.orders.total")
    assert effects(proof) == {"query:shows": "changes"}


def destructive(sql, own):
    """Read as words, also inside DO blocks. `own` are the names that the migration creates."""
    found = []
    for statement in script.split(sql):
        tokens = list(scan(statement.text))
        if tokens[0].key == "do":
            tokens = list(scan(tokens[-1].value))
        keys = [token.name or token.key for token in tokens] + [""] * 8
        for at, token in enumerate(tokens):
            subject = set(keys[at + 2 : at + 5])
            if token.key in ("truncate", "rename") or keys[at : at + 2] in (
                ["delete", "from"],
                ["or", "replace"],
            ):
                found.append(token.key)
            elif token.key == "drop" and (not subject & own or "cascade" in keys[at : at + 8]):
                found.append(" ".join(keys[at : at + 5]))
            elif (
                keys[at : at + 2] == ["alter", "column"] and not {keys[at - 1], keys[at + 2]} & own
            ):
                found.append(f"alter {keys[at + 2]}")
            elif (
                token.key == "update"
                and "set" in keys[at : at + 6]
                and keys[keys.index("set", at) + 1] not in own
            ):
                found.append("update")
    return found


@pytest.mark.parametrize(
    "sql",
    [
        "ALTER TABLE t DROP COLUMN total",
        "DO $$ BEGIN DROP INDEX orders_total; END $$",
        "DROP VIEW ours CASCADE",
        "ALTER TABLE t ALTER COLUMN total TYPE text",
        "UPDATE ONLY s.t SET total = 1",
        "DELETE FROM t",
        "CREATE OR REPLACE VIEW v AS SELECT 1",
    ],
)
def test_the_reader_of_packets_sees_destructive_sql(sql):
    assert destructive(sql, {"ours"})


@pytest.mark.parametrize("life", LIVES.values(), ids=LIVES)
def test_migrate_write_roll_back_migrate_again_and_contract(tmp_path, database, life):
    database.execute(SCHEMA)
    source = {"source": (database.dsn(),), **life.settings}
    proof = check(tmp_path, None, request=life.request, **source)
    assert proof.state == "verified", in_words(proof.reason)
    theirs = {token.name for token in scan(database.dump("--schema-only"))}
    own = {
        token.name
        for token in scan(proof.artifacts["rollback.sql"] + proof.artifacts["validate.sql"])
    }
    own |= {t.name for t in scan(proof.artifacts["migration.sql"].replace("$rehearsal$", ""))}
    for name in ("migration.sql", "validate.sql", "rollback.sql"):
        assert destructive(proof.artifacts[name], own - theirs) == []

    def schema():
        return [
            line for line in database.dump("--schema-only").splitlines() if "restrict " not in line
        ]

    original = schema()
    assert database.psql(proof.artifacts["validate.sql"]).returncode != 0
    deploy(database, proof, "migration", "validate")
    database.execute(life.write)
    deploy(database, proof, "validate", "rollback")
    assert schema() == original
    assert database.execute("SELECT count(*), sum(touched) FROM shop.orders") == [(3, 0)]
    deploy(database, proof, "migration", "validate")

    deployed = schema()
    contract = check(tmp_path, None, APPLICATION, contract_of(proof), **source)
    assert contract.state == "verified", in_words(contract.reason)
    assert {found.outcome for found in contract.checks} == {"passed"}
    assert destructive(contract.artifacts["migration.sql"], set())
    assert database.psql(contract.artifacts["validate.sql"]).returncode != 0
    deploy(database, contract, "migration", "validate")
    assert database.execute(f"SELECT {life.read} FROM shop.orders WHERE login = 'b'") == [
        (life.value,)
    ]
    assert database.execute("SELECT shop.largest() >= 20") == [(True,)]
    assert database.execute("SELECT count(*) FROM shop.listing", "l_clerk") == [(3,)]
    assert database.execute("SELECT has_table_privilege('l_later', 'shop.listing', 'SELECT')") == [
        (False,)
    ]
    database.execute("INSERT INTO shop.orders (login) VALUES ('a')")
    deploy(database, contract, "rollback")
    assert sorted(line.rstrip(",") for line in schema()) == sorted(
        line.rstrip(",") for line in deployed
    )
    assert database.execute("SELECT max(id), sum(touched) FROM shop.orders") == [(4, 0)]

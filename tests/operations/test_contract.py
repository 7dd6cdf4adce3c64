"""What holds a contract back, what it rebuilds, and each of its checks with SQL that fails it."""

import json
import re

import pytest
from support.project import (
    APPLICATION,
    ORDERS,
    PLAN,
    Project,
    check,
    check_packet,
    cli,
    contract_of,
    deploy,
    effects,
    failures_of,
    rename,
    request,
    rules,
)

from rehearsal_pipeline.model.errors import InvalidInput, InvalidRequest, Refused
from rehearsal_pipeline.pipeline import submissions
from rehearsal_pipeline.report.documents import all_artifacts
from rehearsal_pipeline.report.wording import in_words

CONTRACT = request("contract")


def contracted(folder, schema, change, queries=None, **options):
    """The contract of a change whose migration is deployed, and that deployed schema."""
    begun = check(folder, schema, request=change)
    deployed = f"{schema}\n{begun.artifacts['migration.sql']}"
    return check(folder, deployed, queries or APPLICATION, contract_of(begun, **options)), deployed


def test_only_a_verified_change_has_a_contract(planned):
    with pytest.raises(Refused, match="is awaiting approval"):
        submissions.submit(planned.workspace, CONTRACT)
    with pytest.raises(InvalidInput, match="No change to shop.orders.status"):
        submissions.submit(planned.workspace, request("contract", column="status"))


def test_the_migration_has_to_be_deployed_first(verified):
    early = Project(verified.root, submissions.submit(verified.workspace, CONTRACT).change)
    with pytest.raises(InvalidRequest, match="lacks the migration"):
        early.run(*PLAN)


def test_it_is_blocked_with_names_and_owners_and_tied_to_its_packet(verified):
    verified.append("schema.sql", verified.proof.artifacts["migration.sql"])
    done = cli(
        verified.root, "submit", f"operation: contract\nchange: {verified.change[:8]}", "--json"
    )
    contract = Project(verified.root, json.loads(done.stdout)["change"])
    proof = contract.run(*PLAN)
    assert (proof.state, proof.request.completes.packet) == (
        "blocked",
        verified.proof.packet.digest,
    )
    assert "query:order_history (no known owner)" in in_words(proof.reason)
    assert "daily_revenue,PROD) (urn:li:corpGroup:finance)" in in_words(proof.reason)
    assert "function:" not in in_words(proof.reason) and "refund_order" not in in_words(
        proof.reason
    )
    with pytest.raises(Refused, match="still need total"):
        contract.sign()
    submissions.submit(verified.workspace, rename(), again=True)
    with pytest.raises(Refused, match="completes a verified change"):
        contract.run("evidence")


def test_the_demo_carries_a_rename_through_its_contract(tmp_path):
    shown = json.loads(cli(tmp_path, "demo", "contract", "--json").stdout)
    assert (shown["verdict"], shown["completes"]) == ("verified", "demo-rename-1")
    assert (
        "NEW.grand_total"
        in cli(tmp_path, "show", shown["change"], "--artifact", "migration.sql").stdout
    )
    assert (
        cli(tmp_path, "verify").returncode
        == cli(tmp_path, "replay", shown["change"]).returncode
        == 0
    )


def test_what_cannot_be_mended_holds_a_drop_back(tmp_path):
    schema = f"""{ORDERS}
        ALTER TABLE shop.orders ADD CONSTRAINT pair UNIQUE (status, note);
        ALTER TABLE shop.orders ADD loud text GENERATED ALWAYS AS (upper(note)) STORED;
        CREATE POLICY noted ON shop.orders USING (note IS NULL);
        CREATE VIEW shop.filters AS SELECT id FROM shop.orders WHERE note > '';
        CREATE VIEW shop.merges AS SELECT DISTINCT status, note FROM shop.orders;
        CREATE VIEW shop.shows AS SELECT id, note FROM shop.orders;
        CREATE FUNCTION shop.names() RETURNS text LANGUAGE sql
          AS 'SELECT max(note) FROM shop.orders';"""
    queries = {"moved": "SELECT id FROM shop.shows", "stays": "SELECT note FROM shop.shows"}
    proof, _ = contracted(tmp_path, schema, request("drop_column", column="note"), queries)
    blocking, doubt, others = (in_words(objection.text) for objection in proof.objections)
    for name in (
        "view:shop.filters",
        "view:shop.merges",
        "function:shop.names",
        "query:stays",
        "policy:shop.orders.noted",
    ):
        assert name in blocking
    assert "view:shop.shows" not in blocking and "query:moved" not in blocking
    assert ("constraint:shop.orders.pair" in doubt, "shop.orders.loud" in others) == (True, True)


def test_a_drop_says_that_its_rollback_cannot_restore_data(tmp_path, database):
    schema = (
        f"{ORDERS} ALTER TABLE shop.orders ADD CHECK (total > 0); INSERT INTO "
        "shop.orders (total) VALUES (5);"
    )
    proof, deployed = contracted(tmp_path, schema, request("drop_column"))
    assert proof.state == "verified"
    for text in (
        in_words(proof.reason),
        *(all_artifacts(proof)[n] for n in ("migration.sql", "rollback.sql", "decision.md")),
    ):
        assert "the values of total are gone" in text
    assert (
        "-- ALTER TABLE shop.orders ALTER COLUMN total SET NOT NULL;"
        in proof.artifacts["rollback.sql"]
    )
    assert database.psql(deployed).returncode == 0
    deploy(database, proof, "migration", "validate", "rollback")
    assert database.execute("SELECT id, total FROM shop.orders") == [(1, None)]


def test_a_widened_serial_counts_past_its_old_range_and_a_view_that_computes_blocks(
    tmp_path, database
):
    change = request("change_type", column="id", to="bigint")
    proof, deployed = contracted(tmp_path, ORDERS, change)
    assert database.psql(deployed).returncode == 0
    deploy(database, proof, "migration", "validate")
    database.execute("SELECT setval('shop.orders_id_seq', 3000000000)")
    assert database.execute("INSERT INTO shop.orders_compat (total) VALUES (1) RETURNING id") == [
        (3000000001,)
    ]
    assert "out of" in database.psql(proof.artifacts["rollback.sql"]).stderr

    views = (
        f"{ORDERS} CREATE VIEW shop.halves AS SELECT (total / 2)::text AS half FROM shop.orders;"
    )
    proof, _ = contracted(
        tmp_path,
        views,
        request("change_type", to="numeric"),
        {"reads": "SELECT half FROM shop.halves"},
    )
    assert (rules(proof), effects(proof)["query:reads"]) == ({"still_needed": "blocked"}, "changes")


def test_what_is_made_again_is_what_it_was(tmp_path, database):
    schema = f"""{ORDERS} INSERT INTO shop.orders (total) VALUES (5);
        CREATE VIEW shop.grouped AS SELECT id, status, count(*) FROM shop.orders GROUP BY id;
        CREATE MATERIALIZED VIEW shop.unfilled AS SELECT id FROM shop.orders WITH NO DATA;
        CREATE FUNCTION shop.last() RETURNS bigint SECURITY DEFINER
          RETURN (SELECT max(id) FROM shop.orders);
        REVOKE ALL ON FUNCTION shop.last FROM PUBLIC;
        CREATE ROLE c_later; CREATE ROLE c_other;
        ALTER DEFAULT PRIVILEGES GRANT ALL ON FUNCTIONS TO c_later;
        ALTER DEFAULT PRIVILEGES FOR ROLE c_other GRANT ALL ON TABLES TO postgres;"""
    proof, deployed = contracted(tmp_path, schema, request("change_type", column="id", to="bigint"))
    assert (proof.state, "stored in shop.unfilled are not kept" in in_words(proof.reason)) == (
        "verified",
        True,
    )
    assert database.psql(deployed).returncode == 0
    deploy(database, proof, "migration", "validate")
    assert database.execute("TABLE shop.grouped") == [(1, "new", 1)]
    assert database.execute(
        """SELECT has_function_privilege('c_later', 'shop.last()', 'EXECUTE'), relispopulated,
             relacl = acldefault('r', relowner) FROM pg_class WHERE relname = 'unfilled'"""
    ) == [(False, False, True)]


def test_after_dual_write_it_patches_triggers_and_hands_on_an_exhausted_identity(
    tmp_path, database
):
    database.execute("""CREATE SCHEMA shop;
        CREATE TABLE shop.orders (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, total int);
        CREATE FUNCTION shop.tidy() RETURNS trigger LANGUAGE plpgsql AS $$
            BEGIN NEW.total := abs(NEW.total); RETURN NEW; END $$;
        CREATE TRIGGER tidy BEFORE INSERT ON shop.orders FOR EACH ROW EXECUTE FUNCTION shop.tidy();
        SELECT setval('shop.orders_id_seq', 2147483647)""")
    for change in (
        request("change_type", column="id", to="bigint", strategy="dual_write"),
        request("rename_column", to="amount", strategy="dual_write"),
    ):
        begun = check(tmp_path, None, request=change, source=(database.dsn(),))
        deploy(database, begun, "migration")
        proof = check(tmp_path, None, APPLICATION, contract_of(begun), source=(database.dsn(),))
        assert proof.state == "verified", in_words(proof.reason)
        deploy(database, proof, "migration", "validate")
    written = database.execute(
        "INSERT INTO shop.orders (amount) VALUES (-3) RETURNING id_int8, amount"
    )
    assert written == [(2147483648, 3)]


def test_the_contract_of_a_key_neither_deadlocks_nor_scans_under_its_locks(tmp_path):
    schema = f"{ORDERS} CREATE TABLE shop.lines (order_id int REFERENCES shop.orders);"
    change = request("change_type", column="id", to="bigint", strategy="dual_write")
    begun = check(tmp_path, schema, request=change)
    assert "`strategy: swap`" in " ".join(in_words(a.reason) for a in begun.packet.plan.advice)

    def without_attempts(sql):
        return re.sub(r"(?s)FOR rehearsal_try .*?END LOOP;", "SET LOCAL lock_timeout = '1s';", sql)

    deployed = schema + begun.artifacts["migration.sql"]
    with failures_of(tmp_path, deployed, contract_of(begun), APPLICATION) as failures:
        assert failures() == {}
        assert "deadlocks" in failures(edit=without_attempts)["readers_not_stalled"]
        assert "deadlocks" in failures("rollback.sql", without_attempts)["rollback_applies"]
    planned = check_packet(tmp_path, deployed, APPLICATION, contract_of(begun))
    scanning = [seen for seen in planned.plan_notes.locks if seen.work]
    assert [seen.writes_wait for seen in scanning] == [False, False]


@pytest.mark.parametrize(
    "change",
    [
        request("rename_column", to="amount", strategy="dual_write"),
        request("change_type", to="bigint", new_column="amount", strategy="dual_write"),
    ],
    ids=["rename", "retype"],
)
def test_after_dual_write_the_new_order_of_columns_is_stated_and_judged(tmp_path, change):
    schema = """CREATE SCHEMA shop; CREATE TABLE shop.orders (id int, total int, tax int);
        CREATE TABLE shop.drafts (LIKE shop.orders);
        CREATE FUNCTION shop.add(n int) RETURNS void LANGUAGE plpgsql AS $$ BEGIN
            IF md5(n::text) = '' THEN INSERT INTO shop.orders VALUES (n, 1, 2); END IF; END $$;"""
    queries = {
        "values": "INSERT INTO shop.orders VALUES (1, 5, 5)",
        "selected": "INSERT INTO shop.orders SELECT * FROM shop.drafts WHERE id IS NULL",
        "named": "INSERT INTO shop.orders (id, amount, tax) VALUES ($1, $2, $3)",
        "leading": "INSERT INTO shop.orders VALUES (1)",
    }
    begun = check_packet(tmp_path, schema, request=change)
    deployed = schema + begun.artifacts["migration.sql"]
    ended = check_packet(tmp_path, deployed, queries, contract_of(begun))
    changed = {name for name, effect in effects(ended).items() if effect != "unaffected"}
    assert changed == {"query:values", "query:selected", "function:shop.add"}
    for proof in (begun, ended):
        assert "are id, tax, amount." in " ".join(map(in_words, proof.packet.plan.limits))


def test_each_check_of_a_contract_can_fail(tmp_path):
    schema = f"""{ORDERS} INSERT INTO shop.orders (total) VALUES (5);
        CREATE VIEW shop.listing AS SELECT id FROM shop.orders;
          GRANT SELECT ON shop.listing TO clerk;
        CREATE FUNCTION shop.most() RETURNS int LANGUAGE sql
          AS 'SELECT max(total) FROM shop.orders';"""
    begun = check(tmp_path, schema)

    with failures_of(
        tmp_path, schema + begun.artifacts["migration.sql"], contract_of(begun)
    ) as failures:
        for name, edit in {
            "rows_carried_over": lambda sql: f"{sql} UPDATE shop.orders SET grand_total = 0;",
            "consumers_as_planned": lambda sql: sql.replace("max(grand_total)", "max(id)"),
            "grants_kept": lambda sql: f"{sql} REVOKE ALL ON shop.listing FROM clerk;",
            "write_after_contract": lambda sql: (
                f"{sql} ALTER TABLE shop.orders ADD CHECK (false) NOT VALID;"
            ),
        }.items():
            assert name in failures(edit=edit)
        assert "rows_kept" in failures("rollback.sql", "UPDATE shop.orders SET total = 0;")
        assert "schema_restored" in failures(
            "rollback.sql", lambda sql: sql.replace("max(total)", "min(total)")
        )

"""Constraints that old rows violate, since they are NOT VALID or NOT ENFORCED, on PostgreSQL 18."""

import pytest
from support.project import check, contract_of, deploy, request, rules

from rehearsal_pipeline.report.wording import in_words

SCHEMA = """
    CREATE SCHEMA shop;
    CREATE TABLE shop.prices (total int PRIMARY KEY);
    CREATE TABLE shop.orders (id int PRIMARY KEY, total int, note text);
    INSERT INTO shop.prices SELECT generate_series(1, 9999);
    INSERT INTO shop.orders VALUES (1, NULL, NULL), (2, -5, NULL), (3, 3, 'a'), (4, 4, 'a');
    ALTER TABLE shop.orders ADD CONSTRAINT filled NOT NULL total NOT VALID,
        ADD CONSTRAINT also_filled CHECK (total IS NOT NULL) NOT VALID,
        ADD CONSTRAINT positive CHECK (total > 0) NOT ENFORCED,
        ADD CONSTRAINT priced FOREIGN KEY (total) REFERENCES shop.prices NOT VALID,
        ADD CONSTRAINT listed FOREIGN KEY (total) REFERENCES shop.prices NOT ENFORCED;
"""
UNVALIDATED = """SELECT conname, pg_get_constraintdef(oid) FROM pg_constraint
    WHERE NOT convalidated ORDER BY 1"""
READS = {"read": "SELECT count(*) FROM shop.orders"}
DUAL = {"strategy": "dual_write"}
CHANGES = {
    "dual rename": request("rename_column", to="amount", **DUAL),
    "dual retype": request("change_type", to="bigint", **DUAL),
    "retype": request("change_type", to="bigint"),
    "drop": request("drop_column"),
    "referenced": request("change_type", "shop.prices", to="bigint", **DUAL),
}


def unpassed(proof):
    assert proof.checks
    return {check.name: in_words(check.text) for check in proof.checks if check.outcome != "passed"}


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_each_script_runs_on_violating_rows_that_it_never_saw(tmp_path, server_18, change):
    database = server_18.another()
    database.execute(SCHEMA)
    source = (database.dsn(),)
    begun = check(tmp_path, None, READS, change, source=source)
    assert (begun.evidence.postgres_major, begun.state) == (18, "verified"), in_words(begun.reason)
    deploy(database, begun, "migration", "validate")
    before = database.execute(UNVALIDATED)
    proof = check(tmp_path, None, READS, contract_of(begun), source=source)
    assert unpassed(proof) == {}
    deploy(database, proof, "migration", "validate")
    if change.operation != "drop_column":
        kept = [name for name, _ in database.execute(UNVALIDATED)]
        assert kept == ["also_filled", "filled", "listed", "positive", "priced"]
    deploy(database, proof, "rollback")
    if change.operation != "drop_column":
        assert database.execute(UNVALIDATED) == before


def test_a_backfill_that_unseen_rows_may_stop_asks_for_review(tmp_path):
    schema = """CREATE SCHEMA shop; CREATE TABLE shop.orders (id int, total int, note text);
        ALTER TABLE shop.orders ADD NOT NULL note NOT VALID,
            ADD CONSTRAINT positive CHECK (id > 0) NOT VALID,
            ADD CONSTRAINT wished CHECK (id > 1) NOT ENFORCED;"""
    proof = check(tmp_path, schema, READS, CHANGES["dual rename"], pg_version=18)
    assert rules(proof) == {"backfill_may_fail": "review_required"}
    assert "NOT VALID: positive, NOT NULL on note." in in_words(proof.objections[0].text)


def test_a_converted_check_is_no_more_enforced_than_its_original(tmp_path):
    schema = """CREATE SCHEMA shop;
        CREATE TABLE shop.orders (total int CONSTRAINT positive CHECK (total > 0) NOT ENFORCED);
        INSERT INTO shop.orders VALUES (-5), (-6);"""
    change = request("change_type", to="bigint", using="total * 100", reverse="total / 100", **DUAL)
    proof = check(tmp_path, schema, READS, change, pg_version=18)
    assert unpassed(proof) == {}
    assert "NOT ENFORCED" in proof.artifacts["migration.sql"]

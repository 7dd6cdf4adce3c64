"""The receipt: what is deployed, against what was proven."""

import json
from contextlib import contextmanager
from dataclasses import replace

import pytest
from support.dagster_jobs import execute, materialized
from support.lives import LIVES, SCHEMA
from support.project import (
    APPLICATION,
    ORDERS_URN,
    PLAN,
    PROVE,
    Project,
    cli,
    deploy,
    findings,
    request,
    upsert,
)

from rehearsal_pipeline.audit.verify import verify
from rehearsal_pipeline.model.errors import EnvironmentFailure, Refused, Tampered
from rehearsal_pipeline.model.records.request import ContractRequest
from rehearsal_pipeline.model.records.results import ContextDiff
from rehearsal_pipeline.pipeline import submissions
from rehearsal_pipeline.postgres.source import Source
from rehearsal_pipeline.report.receipt import schema_diff
from rehearsal_pipeline.report.wording import in_words
from rehearsal_pipeline.signing import ssh
from rehearsal_pipeline.stages.receipt.proven_schema import ProvenSchema
from rehearsal_pipeline.stages.receipt.take import DumpHasNoRows, NoSourceForReceipt, compare_source
from rehearsal_pipeline.stages.restore import restored_operation

VIEW = "shop.orders_compat"


def deploy_to_dump(project, more=""):
    project.append("schema.sql", f"\n{project.proof.artifacts['migration.sql']}{more}\n")


def patched_function(project):
    return findings(project.proof)["function:shop.lifetime_value"].view_sql.rstrip("\n;") + ";\n"


def documents(project):
    written = json.loads((project.root / "catalog/decisions.rehearsal.json").read_text())
    infos = (item["aspect"] for item in written if item["aspectName"] == "documentInfo")
    found = (json.loads(info["value"]) for info in infos)
    return [document for document in found if "Receipt" in document["title"]]


def fields(receipt):
    return [difference.field for difference in receipt.differences]


def test_each_receipt_replaces_the_last_in_the_proof_and_follows_it_in_the_catalog(verified):
    assert verified.run("receipt").receipt.outcome == "not_deployed"
    assert documents(verified) == []
    deploy_to_dump(verified, patched_function(verified))
    matching = verified.run("receipt").receipt
    assert (matching.outcome, schema_diff(matching.differences)) == ("matches", "")
    entries = verified.stored.entries
    assert (verified.run("receipt").receipt, verified.stored.entries) == (matching, entries)

    verified.append("schema.sql", f"GRANT DELETE ON {VIEW} TO eu_support;")
    done = cli(verified.root, "receipt")
    assert (done.returncode, "  -SELECT\n  +DELETE, SELECT\n" in done.stdout) == (1, True)
    assert not verified.proof.is_deployed

    verified.append("schema.sql", f"REVOKE DELETE ON {VIEW} FROM eu_support;")
    done = cli(verified.root, "receipt", "--json")
    shown = json.loads(done.stdout)
    assert (done.returncode, shown["receipt"]["outcome"]) == (0, "matches")
    assert (shown["pull_requests"], "consumers.patch" in shown["next"]) == ([], True)
    assert shown["receipt"]["document"] != matching.document
    stored = documents(verified)
    assert ["differs" in document["title"] for document in stored] == [False, True, False]
    assert "+DELETE, SELECT" in stored[1]["contents"]["text"]
    assert stored[0]["relatedAssets"] == [{"asset": ORDERS_URN}]
    assert verify(verified.workspace, [verified.change]).faults == []


def test_dagster_shows_the_diff_and_no_row_or_secret(verified):
    deploy_to_dump(
        verified,
        patched_function(verified).replace("sum(", "max(")
        + f"""CREATE FUNCTION shop.leak(numeric) RETURNS numeric LANGUAGE plpgsql AS $$
              BEGIN RAISE 'row % is here', $1; END $$;
            CREATE OR REPLACE VIEW {VIEW} WITH (security_invoker = true) AS
            SELECT id, customer_id, region, status, total, ship_to, placed_at,
              shop.leak(total)::numeric(10, 2) AS grand_total FROM shop.orders;
            COMMENT ON VIEW {VIEW} IS 'host=db password=hunter2';""",
    )
    result = execute(verified, "take_receipt")
    [check] = result.get_asset_check_evaluations()
    assert (result.success, materialized(result), check.passed) == (False, {}, False)
    assert "+    (shop.leak(" in check.metadata["diff"].value
    assert "shop.lifetime_value(bigint): definition" in fields(verified.proof.receipt)
    stored = verified.proof.receipt.canonical().decode()
    assert ("P0001" in stored, "is here" in stored, "hunter2" in stored) == (True, False, False)


def test_only_an_intact_verified_change_with_a_source_gets_one(planned, _stages, tmp_path):
    with pytest.raises(Refused, match="not signed"):
        planned.run("receipt")
    planned.sign()
    planned.run(*PROVE[:2])
    with pytest.raises(Refused, match="not verified"):
        planned.run("receipt")
    verified = _stages("verified").copy(tmp_path / "verified")
    verified.edit("rehearsal.toml", "source =", "# source =")
    with pytest.raises(NoSourceForReceipt):
        verified.run("receipt")
    (verified.workspace.out_folder(verified.change) / "validate.sql").write_text("SELECT 1;")
    with pytest.raises(Tampered):
        verified.run("receipt")
    (verified.workspace.out_folder(verified.change) / "validate.sql").unlink()
    (verified.root / "allowed_signers").write_text("")
    with pytest.raises(Refused):
        verified.run("receipt")
    assert verified.proof.receipt is None


def test_deploying_is_no_drift_and_verify_covers_the_receipt(verified):
    verified.ingest(upsert(ORDERS_URN, "globalTags", {"tags": [{"tag": "urn:li:tag:new"}]}))
    assert verified.run("recheck").state == "blocked"
    deploy_to_dump(verified)
    assert verified.run("receipt").state == "verified"
    assert verified.run("recheck", "write_back").state == "verified"

    store, receipt = verified.workspace.store, verified.proof.receipt
    store.add(verified.change, receipt.model_copy(update={"checks": ()}))
    [fault] = verify(verified.workspace, [verified.change]).faults
    assert "other than its checks" in fault
    store.objects.path(receipt.digest, "receipt.json").write_text("{}")
    assert "does not match its digest" in verify(verified.workspace, []).faults[0]


def test_a_recheck_after_deployment_takes_the_receipt_which_outlasts_a_failing_catalog(verified):
    deploy_to_dump(verified)
    lock = verified.root / "catalog/.decisions.rehearsal.json.lock"
    lock.unlink(missing_ok=True)
    lock.mkdir()
    with pytest.raises(EnvironmentFailure, match="Cannot write"):
        verified.run("recheck")
    proof = verified.proof
    assert (proof.state, proof.is_deployed, proof.receipt.document) == ("verified", True, None)
    lock.rmdir()
    assert verified.run("receipt").receipt.document
    assert len(documents(verified)) == 1


@pytest.fixture(scope="module")
def _roles(server):
    for role in ("r_clerk LOGIN", "r_later"):
        server.execute(f"CREATE ROLE {role}")


def prove(root, database, change, more=""):
    if not (root / "owner_key").exists():
        (root / "allowed_signers").write_text(f"postgres {ssh.make_key(root / 'owner_key')}\n")
        (root / "count.sql").write_text(APPLICATION["count"])
        settings = f'source = "{database.dsn()}"\nqueries = "count.sql"\n{more}'
        (root / "rehearsal.toml").write_text(settings)
    project = Project(root, submissions.submit(Project(root).workspace, change).change)
    project.run(*PLAN)
    project.sign()
    assert project.run(*PROVE).state == "verified", in_words(project.proof.reason)
    return project


def contract_of(project):
    return ContractRequest(operation="contract", change=project.change)


@contextmanager
def edited(database, sql):
    """A copy of the database, after a statement."""
    copy = replace(database, name=f"{database.name}_edited")
    database.execute(f"CREATE DATABASE {copy.name} TEMPLATE {database.name}")
    try:
        copy.psql(sql.replace("FAILING ", "\\set ON_ERROR_STOP off\n")).check_returncode()
        yield copy
    finally:
        database.execute(f"DROP DATABASE {copy.name} WITH (FORCE)")


def comparer(project, database):
    """Gives the receipt after some SQL. The proven side is built once."""
    stored, proof = project.stored, project.proof
    with restored_operation(stored, stored.entry(ContextDiff)) as operation:
        proven = ProvenSchema.of(proof, operation.experiment)

    def receipt(sql="", user="postgres", dumped=None):
        with edited(database, sql) as copy:
            source = copy.dsn(user)
            if dumped:
                (project.root / (source := "dump.sql")).write_text(copy.dump(dumped))
            settings = project.workspace.settings.model_copy(update={"source": (source,)})
            return compare_source(proof, proven, settings)

    return receipt


def shop_in(database, more=""):
    database.execute(SCHEMA.replace("l_clerk", "r_clerk").replace("l_later", "r_later") + more)


@pytest.mark.usefixtures("_roles")
def test_a_view_matches_only_as_it_was_proven(tmp_path, database):
    shop_in(database)
    project = prove(tmp_path, database, LIVES["rename"].request)
    receipt = comparer(project, database)
    waiting = receipt("ALTER TABLE shop.orders ADD extra int")
    assert (waiting.outcome, fields(waiting)) == ("not_deployed", ["shop.orders: column extra"])
    deploy(database, project.proof, "migration")
    unrelated = """CREATE VIEW shop.more AS SELECT total FROM shop.orders;
        ALTER TABLE shop.lines ADD sku text; GRANT ALL ON shop.people TO r_later"""
    assert receipt(unrelated).outcome == "matches"

    edits = {
        "shop.orders: row security": "ALTER TABLE shop.orders ENABLE ROW LEVEL SECURITY",
        f"{VIEW}: definition": f"""CREATE OR REPLACE VIEW {VIEW} AS
            SELECT *, total AS amount FROM shop.orders WHERE total > 10""",
        f"{VIEW}: grants to r_clerk on note": f"GRANT SELECT (note) ON {VIEW} TO r_clerk",
        f"{VIEW}: options": f"ALTER VIEW {VIEW} RESET (security_invoker)",
        f"{VIEW}: owner": f"ALTER VIEW {VIEW} OWNER TO r_later",
        "shop.touch(): definition": "ALTER FUNCTION shop.touch SECURITY DEFINER",
        "orders": """CREATE EXTENSION dblink; CREATE POLICY far ON shop.orders
            USING (dblink_is_busy('x') = 0)""",
    }
    differing = receipt(";\n".join(edits.values()))
    assert (differing.outcome, fields(differing)) == ("differs", list(edits))
    diff = schema_diff(differing.differences)
    assert "\n-security_invoker=true\n" in diff
    assert "\n+a new CREATE POLICY statement, which the sandbox cannot load" in diff
    assert b"cannot load" not in differing.canonical()
    assert differing.checks[1].outcome == "unknown"  # its new owner may not read the table


@pytest.mark.usefixtures("_roles")
def test_dual_write_matches_only_when_it_is_whole_and_its_contract_likewise(tmp_path, database):
    shop_in(database, "ALTER DEFAULT PRIVILEGES GRANT EXECUTE ON FUNCTIONS TO r_later;")
    database.execute("ALTER DEFAULT PRIVILEGES REVOKE EXECUTE ON FUNCTIONS FROM PUBLIC")
    project = prove(tmp_path, database, LIVES["rename by dual-write"].request)
    receipt, script = comparer(project, database), project.proof.artifacts["migration.sql"]
    assert receipt(script.partition("-- Step 2 ")[0]).outcome == "differs"
    deploy(database, project.proof, "migration")
    assert project.run("receipt").receipt.outcome == "matches"

    edits = {
        "shop.orders: index shop.broken": "FAILING CREATE UNIQUE INDEX CONCURRENTLY broken "
        "ON shop.orders (touched)",
        'shop.orders: trigger "~sync_amount"': "ALTER TABLE shop.orders "
        'DISABLE TRIGGER "~sync_amount"',
        "shop.orders_sync_amount(): grants to r_clerk": "GRANT EXECUTE "
        "ON FUNCTION shop.orders_sync_amount TO r_clerk",
    }
    assert fields(receipt(";\n".join(edits.values()))) == list(edits)
    unequal = """ALTER TABLE shop.orders DISABLE TRIGGER USER; UPDATE shop.orders SET amount = 1;
        ALTER TABLE shop.orders ENABLE TRIGGER touch, ENABLE ALWAYS TRIGGER "!sync_amount",
          ENABLE ALWAYS TRIGGER "~sync_amount" """
    for found in (receipt(unequal), receipt(unequal, dumped="--no-sync")):
        assert (found.outcome, found.differences) == ("differs", ())
        assert "the two columns differ" in in_words(found.checks[1].text)
    with pytest.raises(DumpHasNoRows):
        receipt(unequal, dumped="--schema-only")

    contract = prove(tmp_path, database, contract_of(project))
    deploy(database, contract.proof, "migration")
    assert contract.run("receipt").receipt.outcome == "matches"
    # The contract made it again, just as it was.
    lost = comparer(contract, database)("ALTER VIEW shop.listing RESET (security_barrier)")
    assert fields(lost) == ["shop.listing: options"]
    with pytest.raises(Refused, match="contract is deployed"):
        project.run("receipt")


def test_an_expression_that_a_dump_prints_differently_and_a_new_partition_match(tmp_path, database):
    database.execute("""
        CREATE SCHEMA shop;
        CREATE TABLE shop.orders (id int, paid varchar(3)) PARTITION BY HASH (id);
        CREATE TABLE shop.first PARTITION OF shop.orders FOR VALUES WITH (MODULUS 1, REMAINDER 0);
        INSERT INTO shop.orders VALUES (1, 'y'), (2, 'n')
    """)
    change = request("change_type", column="paid", to="boolean", using="paid IN ('y', 'yes')")
    project = prove(tmp_path, database, change, 'count_values_in = ["shop.orders"]')
    deploy(database, project.proof, "migration")
    database.execute("""DROP TABLE shop.first;
        CREATE TABLE shop.next PARTITION OF shop.orders FOR VALUES WITH (MODULUS 1, REMAINDER 0)""")
    assert project.run("receipt").receipt.outcome == "matches"


@pytest.mark.usefixtures("_roles")
def test_validation_only_reads_is_timed_and_quotes_no_row(database):
    database.execute("CREATE TABLE t AS SELECT 'a secret' AS v")
    source = Source(database.dsn())
    for script in (
        "BEGIN READ WRITE; DELETE FROM t; COMMIT;",
        "COMMIT; DELETE FROM t",
        "SET TRANSACTION READ WRITE; DELETE FROM t",
    ):
        assert source.validate(script, 5).startswith("SQLSTATE 25")
    assert database.execute("SELECT count(*) FROM t") == [(1,)]
    assert source.validate("SELECT v::int FROM t", 5) == "SQLSTATE 22P02"
    assert "secret" not in source.validate("DO $$ BEGIN RAISE '%', (TABLE t); END $$", 5)
    with pytest.raises(EnvironmentFailure, match="statement_timeout"):
        source.validate("SET LOCAL statement_timeout = '0'; SELECT pg_sleep(600)", 0.1)
    with pytest.raises(EnvironmentFailure, match="r_clerk may not run"):
        Source(database.dsn("r_clerk")).validate("TABLE t", 5)

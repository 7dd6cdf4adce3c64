"""A team's own migration of three tables, from its request to its receipt."""

import json
import os
import shutil
from dataclasses import replace

import pytest
from support.dagster_jobs import execute, materialized
from support.project import ORDERS_URN, OWNER, PLAN, PROVE, Project, cli, rename, upsert

from rehearsal_pipeline.audit.bundle_export import export
from rehearsal_pipeline.audit.bundle_import import replay_bundle, verify_bundle
from rehearsal_pipeline.audit.ledger_queries import AWAITING, ON_TABLE, ask
from rehearsal_pipeline.catalog.client.files import FileCatalog
from rehearsal_pipeline.catalog.decisions import _is_tagged
from rehearsal_pipeline.catalog.governance import read_documents
from rehearsal_pipeline.model.errors import InvalidInput, NotSigned, Tampered, WrongSignature
from rehearsal_pipeline.model.records.request import ContractRequest
from rehearsal_pipeline.monitor.sweep import sweep
from rehearsal_pipeline.pipeline import inbox, submissions
from rehearsal_pipeline.report.wording import all_in_words, in_words
from rehearsal_pipeline.signing import ssh
from rehearsal_pipeline.stages.context_diff import find_drift
from rehearsal_pipeline.stages.request.parse import parse_change
from rehearsal_pipeline.workspace.stored_change import StoredChange

ANALYST = "sample.analyst@shop.example"
CUSTOMERS_URN = ORDERS_URN.replace("orders", "customers")
REVENUE_URN = ORDERS_URN.replace("shop.orders", "reporting.daily_revenue")
DATASETS = (REVENUE_URN, CUSTOMERS_URN, ORDERS_URN)


def submit(project, up, down=None, name="m.sql"):
    request = parse_change(up, name, project.workspace.settings, down=down, as_written=True)
    return Project(project.root, submissions.submit(project.workspace, request).change)


def scripts(project):
    return [(project.root / f"loyalty.{way}.sql").read_text() for way in ("up", "down")]


def sign_all(project):
    project.sign()
    return project.sign("analyst_key")


def tagged(project):
    return [urn for urn in DATASETS if _is_tagged(FileCatalog(project.root / "catalog"), urn)]


def fields(proof):
    return [difference.field for difference in proof.drift]


@pytest.fixture(scope="module")
def made():
    """The projects that `loyalty` has made so far, with what Dagster showed of them."""
    return {}


@pytest.fixture
def loyalty(made, _stages, tmp_path_factory):
    """A copy of the shop with its sample migration, `planned` or `verified` by Dagster's jobs."""

    def make(stage):
        if stage == "verified":
            project = at("planned")
            sign_all(project)
            return project, materialized(execute(project, "prove"))
        shop = _stages("new").copy(tmp_path_factory.mktemp("loyalty") / "shop")
        shutil.copy(shop.root / "later/finance.json", shop.root / "catalog")
        shop.append("allowed_signers", f"{ANALYST} {ssh.make_key(shop.root / 'analyst_key')}\n")
        project = submit(shop, *scripts(shop), "loyalty.up.sql")
        return project, materialized(execute(project, "plan"))

    def at(stage):
        if stage not in made:
            made[stage] = make(stage)
        project, _ = made[stage]
        copy = project.copy(tmp_path_factory.mktemp("loyalty") / "shop")
        return replace(copy, change=project.change)

    return at


def test_it_goes_through_the_same_assets_and_each_dataset_gets_the_proof(loyalty, made):
    project = loyalty("verified")
    proof, shown = project.proof, made["planned"][1] | made["verified"][1]
    assert (proof.state, proof.packet.decision.risk.level) == ("verified", "low")
    assert [proof.artifacts[name] for name in ("migration.sql", "rollback.sql")] == scripts(project)
    assert list(shown) == [record.stage for record in proof.records]
    assert [row.data["dataset"] for row in shown["evidence"].metadata["tables"].records] == [
        *DATASETS
    ]
    assert "on shop.customers" in str(shown["impact"].metadata["locks"].records)
    assert "DROP COLUMN tier" in shown["packet"].metadata["rollback.sql"].value
    assert tagged(project) == [*DATASETS]
    for urn in DATASETS:
        documents = read_documents(FileCatalog(project.root / "catalog"), [urn])
        assert [document.id for document in documents] == [proof.write_back.document]


def test_it_stays_unsigned_until_an_owner_of_every_table_has_signed(loyalty):
    project = loyalty("planned")
    proof = project.sign()
    assert proof.state == "awaiting_approval"
    assert all_in_words(proof.waiting_for) == "an owner's signature for reporting.daily_revenue"
    with pytest.raises(NotSigned, match=r"reporting\.daily_revenue"):
        project.run("approval")
    awaiting = {
        name: len(ask(project.workspace, AWAITING, [name]).rows) for name in (OWNER, ANALYST)
    }
    assert awaiting == {OWNER: 0, ANALYST: 1}
    assert project.sign("analyst_key").state == "approved"


def test_one_key_serves_each_table_for_whose_owner_it_is_listed(loyalty):
    project = loyalty("planned")
    project.edit("allowed_signers", OWNER, f"{OWNER},{ANALYST}")
    project.sign()
    signatures = project.run("approval").approval.signatures
    assert {signature.principal for signature in signatures} == {OWNER, ANALYST}


@pytest.mark.parametrize("script", [0, 1], ids=["up", "down"])
def test_a_signature_does_not_cover_a_script_with_another_byte(loyalty, script):
    project = loyalty("planned")
    edited = scripts(project)
    edited[script] = edited[script].replace("'5s'", "'6s'")
    other = submit(project, *edited, "loyalty.up.sql")
    other.run(*PLAN)
    with pytest.raises(WrongSignature):
        other.sign(digest=project.proof.packet.digest)


def test_an_edited_copy_stops_the_proof(loyalty):
    project = loyalty("planned")
    sign_all(project)
    project.edit(f".rehearsal/out/{project.change}/rollback.sql", "'5s'", "'6s'")
    with pytest.raises(Tampered, match=r"rollback\.sql"):
        project.run("approval")


def test_drift_names_its_table_and_an_untouched_table_has_none(loyalty):
    project = loyalty("planned")
    sign_all(project)
    project.append("schema.sql", "ALTER TABLE shop.refunds ADD note text;")
    assert find_drift(project.proof, project.workspace.settings).differences == ()
    project.append("schema.sql", "GRANT DELETE ON shop.customers TO storefront;")
    owners = {"owners": [{"owner": "urn:li:corpGroup:checkout", "type": "TECHNICAL_OWNER"}]}
    project.ingest(upsert(REVENUE_URN, "ownership", owners))
    proof = project.run("approval", "context_diff")
    assert proof.state == "blocked"
    assert "evidence.tables[shop.customers].grants[storefront DELETE]" in fields(proof)
    assert "evidence.owners[reporting.daily_revenue urn:li:corpGroup:finance]" in fields(proof)


def test_after_drift_only_a_dataset_that_another_change_earns_keeps_its_tag(loyalty):
    project = loyalty("verified")
    other = submit(project, "CREATE INDEX CONCURRENTLY ON shop.orders (region)")
    other.run(*PLAN)
    assert [related.change for related in project.proof.related()] == [other.change]
    other.sign()
    assert "no proven way back" in in_words(other.run(*PROVE).reason).lower()
    project.append("schema.sql", "GRANT DELETE ON shop.customers TO storefront;")
    outcomes = {result.change: result.outcome for result in sweep(project.workspace)}
    assert outcomes == {project.change: "drifted", other.change: "clean"}
    assert tagged(project) == [ORDERS_URN]


def test_the_receipt_compares_every_table_and_reaches_every_dataset(loyalty):
    project = loyalty("verified")
    up, _ = scripts(project)
    assert project.run("receipt").receipt.outcome == "not_deployed"
    project.append("schema.sql", up.replace("DEFAULT 0", "DEFAULT 1"))
    [difference] = project.run("receipt").receipt.differences
    assert difference.field == "reporting.daily_revenue: column discounts"
    project.edit("schema.sql", "DEFAULT 1", "DEFAULT 0")
    proof = project.run("recheck")  # a deployment is no drift
    assert (proof.state, proof.receipt.outcome) == ("verified", "matches")
    for urn in DATASETS:
        documents = read_documents(FileCatalog(project.root / "catalog"), [urn])
        assert proof.receipt.document in [document.id for document in documents]


def test_it_travels_as_a_bundle_and_the_ledger_has_it_under_each_table(loyalty):
    project = loyalty("verified")
    file, signers = project.root / "m.bundle", project.root / "allowed_signers"
    export(project.workspace, project.change, file, with_rows=True)
    audit, bundled = verify_bundle(file, signers)
    assert (audit.faults, bundled.state, bundled.signed_by) == ([], "verified", [OWNER, ANALYST])
    assert replay_bundle(file, signers)[0].matches
    for table, found in {"customers": 1, "reporting.daily_revenue": 1, "carts": 0}.items():
        assert len(ask(project.workspace, ON_TABLE, [table]).rows) == found


def test_a_request_lists_it_as_related_and_no_contract_completes_it(loyalty):
    project = loyalty("planned")
    [related] = submissions.submit(project.workspace, rename()).related()
    assert related.change == project.change
    for named in ({"change": project.change}, {"table": "orders", "column": "status"}):
        with pytest.raises(InvalidInput):
            submissions.submit(project.workspace, ContractRequest(operation="contract", **named))


def requests_of(project):
    workspace = project.workspace
    proofs = (StoredChange(workspace, c).proof() for c in workspace.store.journal.changes())
    return {proof.request.name: proof.request for proof in proofs}


def test_the_inbox_pairs_a_migration_with_its_down_script(shop, monkeypatch):
    folder = shop.workspace.inbox
    folder.mkdir(parents=True)
    add, drop = "ALTER TABLE shop.carts ADD a int;", "ALTER TABLE shop.carts DROP a;"
    dropped = {
        "a.up.sql": add + "\n-- padding" * 10_000,
        "a.down.sql": drop,
        "b.sql": add,
        "b.down.sql": drop,
        "c.sql": f"-- +goose Up\n{add}\n-- +goose Down\n{drop}\n",
        "lone.down.sql": drop,
        "slow.sql": add,
    }
    for name, text in dropped.items():
        (folder / name).write_text(text)
        os.utime(folder / name, (0, 0))
    (folder / "slow.down.sql").write_text(drop[:9])
    monkeypatch.setattr(inbox, "SETTLE_SECONDS", 3600)
    assert inbox.drain_inbox(shop.workspace, 10) == []
    downs = {name: drop in request.down for name, request in requests_of(shop).items()}
    assert downs == {"a.up.sql": True, "b.sql": True, "c.sql": True}
    waiting = sorted(path.name for path in folder.glob("*.sql"))
    assert waiting == ["lone.down.sql", "slow.down.sql", "slow.sql"]
    monkeypatch.setattr(inbox, "LONE_DOWN_SECONDS", -1)
    [fault] = inbox.drain_inbox(shop.workspace, 10)
    assert "lone.down.sql is a down script" in fault


def test_the_launchpad_takes_a_migration_with_its_down_script(shop):
    def launch(**form):
        return execute(shop, "submit_request", config={"ops": {"request_form": {"config": form}}})

    up, down = scripts(shop)
    assert not launch(sql=up, table="shop.orders").success
    assert not launch(table="shop.orders", column="total", to="sum", down=down).success
    assert launch(sql=up, down=down, name="loyalty").success
    [request] = requests_of(shop).values()
    assert (request.name, request.up, request.down) == ("loyalty.sql", up, down)


def test_the_launchpad_files_a_safe_form(shop):
    form = {"sql": "CREATE INDEX i ON shop.orders (total);", "safe": True}
    config = {"ops": {"request_form": {"config": form}}}
    assert execute(shop.keep_one_query(), "submit_request", config=config).success
    [request] = requests_of(shop).values()
    assert "INDEX CONCURRENTLY" in request.up
    assert "DROP INDEX" in request.down


def test_the_command_takes_a_down_script_or_a_statement_as_written(shop):
    done = cli(shop.root, "submit", "loyalty.up.sql", "--down", "loyalty.down.sql", "--json")
    assert json.loads(done.stdout)["state"] == "submitted"
    dropping = "ALTER TABLE shop.carts DROP COLUMN total"
    assert cli(shop.root, "submit", dropping, "--as-written").returncode == 0
    assert {r.down for r in requests_of(shop).values()} == {scripts(shop)[1], None}


@pytest.mark.parametrize("place", ["up", "down"])
def test_a_migration_with_a_password_is_not_filed(shop, place):
    given = {"up": "CREATE TABLE t ();", place: "SELECT 1;\nCREATE ROLE r PASSWORD 'hunter2';"}
    with pytest.raises(InvalidInput, match="holds a password at line 2") as refusal:
        submit(shop, **given)
    assert "hunter2" not in str(refusal.value)
    assert shop.workspace.store.journal.changes() == []


def test_the_demo_ends_with_a_receipt_that_matches(tmp_path):
    done = cli(tmp_path, "demo", "migration", "--json")
    shown = json.loads(done.stdout)
    assert (done.returncode, shown["state"], shown["receipt"]["outcome"]) == (
        0,
        "verified",
        "matches",
    )

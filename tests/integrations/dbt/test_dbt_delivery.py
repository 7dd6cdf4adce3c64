"""One rename in the sample dbt project, from its request to its contract."""

import io
import shutil
import tarfile

from support.dbt_projects import ANALYTICS, dbt_build
from support.delivering import POLICY
from support.gitea import gitea  # noqa: F401
from support.project import (
    PLAN,
    PROVE,
    Project,
    check,
    contract_of,
    deploy,
    effects,
    needs_git,
    rename,
)

from rehearsal_pipeline.pipeline import submissions
from rehearsal_pipeline.report.wording import in_words
from rehearsal_pipeline.signing import ssh

RENAME = rename(column="customer_id", to="buyer_id")


@needs_git
def test_the_staging_fix_merges_after_the_receipt_and_the_join_waits(tmp_path, database, gitea):  # noqa: F811
    shop = Project(shutil.copytree(ANALYTICS, tmp_path / "shop"), RENAME.change_id)
    schema = (shop.root / "schema.sql").read_text().replace("shop_owner", "analytics_owner")
    database.execute(schema + (shop.root / "rows.sql").read_text())
    written = {
        "rehearsal.toml": f'source = "{database.dsn()}"\ndbt = "dbt"\npolicy = "policy.toml"\n',
        "policy.toml": f'{POLICY}merge_up_to = "medium"\n',
        "allowed_signers": f"analytics_owner {ssh.make_key(shop.root / 'owner_key')}\n",
    }
    for name, text in written.items():
        (shop.root / name).write_text(text)
    shop.append("rehearsal.toml", gitea.setting)
    gitea.push(shop.root, "dbt/**/*")
    original = dbt_build(shop.root / "dbt", database)
    assert len(original["revenue"]) == 2

    def fixes(proof):
        return {p.consumers[0]: p for p in proof.delivery.pull_requests if p.consumers}

    submissions.submit(shop.workspace, RENAME)
    shop.run(*PLAN)
    shop.sign()
    proof = shop.run(*PROVE)
    assert proof.state == "verified"
    assert {name: pull.state for name, pull in fixes(proof).items()} == {
        "dbt:stg_orders": "open",
        "dbt:revenue": "open",
    }

    deploy(database, proof, "migration")
    proof = shop.run("receipt")
    staging, revenue = fixes(proof)["dbt:stg_orders"], fixes(proof)["dbt:revenue"]
    assert (proof.receipt.outcome, staging.state, revenue.state) == ("matches", "merged", "open")
    assert in_words(revenue.held).startswith("dbt:revenue uses the column as a join key.")
    assert "join key" in gitea.pull(revenue.number)["body"]

    for pull in proof.delivery.pull_requests:
        if pull.state == "open":
            gitea.merge(pull.number)
    archive = gitea.client.get(f"/repos/{gitea.name}/archive/main.tar.gz").content
    with tarfile.open(fileobj=io.BytesIO(archive)) as merged:
        merged.extractall(tmp_path / "merged", filter="data")
    [project] = (tmp_path / "merged").glob("*/dbt")
    assert original.items() < dbt_build(project, database).items()

    contract = check(
        tmp_path, None, request=contract_of(proof), source=(database.dsn(),), dbt=str(project)
    )
    assert contract.state == "verified" and effects(contract)["dbt:revenue"] == "unaffected"
    database.execute("ALTER TABLE shop.orders RENAME customer_id TO buyer_id")
    assert original.items() < dbt_build(project, database).items()

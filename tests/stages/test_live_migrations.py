"""A signed change while its database goes on living: its log, its rows and its deployment."""

import pytest
from support.project import ORDERS, PLAN, PROVE, Project, deploy, rename

from rehearsal_pipeline.pipeline import submissions
from rehearsal_pipeline.report.wording import in_words
from rehearsal_pipeline.signing import ssh
from rehearsal_pipeline.stages.context_diff import find_drift
from rehearsal_pipeline.stages.receipt.take import NothingToCompare
from rehearsal_pipeline.stages.request.parse import parse_change

DROPS_NOTE = """-- rehearsal: accept destroys_data because nobody reads the notes
ALTER TABLE shop.orders DROP COLUMN note;
ALTER TABLE shop.orders ADD COLUMN memo text;
"""


@pytest.fixture
def signed(tmp_path, database):
    """Plans and signs a request, or a migration's text, on a database that keeps its log."""
    database.execute(ORDERS)
    database.keep_log()
    database.execute("SELECT id FROM shop.orders")
    (tmp_path / "rehearsal.toml").write_text(f'source = "{database.dsn()}"\n')
    (tmp_path / "allowed_signers").write_text(f"postgres {ssh.make_key(tmp_path / 'owner_key')}\n")

    def sign(change):
        workspace = Project(tmp_path).workspace
        if isinstance(change, str):
            change = parse_change(change, "m.sql", workspace.settings)
        project = Project(tmp_path, submissions.submit(workspace, change).change)
        project.run(*PLAN)
        project.sign()
        return project

    return sign


@pytest.mark.parametrize(
    "change", [DROPS_NOTE, rename(column="note", to="memo")], ids=["own", "ours"]
)
def test_a_newly_logged_statement_is_drift_only_if_it_is_affected(signed, database, change):
    project = signed(change)
    database.execute("SELECT status FROM shop.orders WHERE total > 5")
    assert project.run(*PROVE).state == "verified", project.proof.drift
    database.execute("SELECT note FROM shop.orders WHERE id = 31337")
    proof = project.run("recheck")
    [difference] = proof.drift
    assert proof.state == "blocked"
    assert "breaks: SELECT note FROM shop.orders WHERE id = $1" in in_words(difference.now)


def test_a_small_table_that_has_grown_is_drift(signed, database):
    fill = "INSERT INTO shop.orders (total) SELECT generate_series(1, {}); ANALYZE shop.orders"
    database.execute(fill.format(10))
    project = signed("CREATE INDEX ON shop.orders (total)")
    assert project.proof.objections == ()
    database.execute(fill.format(20_000))
    found = find_drift(project.proof, project.workspace.settings).differences
    assert [difference.field for difference in found] == ["evidence.small_tables"]


def test_the_receipt_covers_types_and_new_tables_and_allows_default_privileges(signed, database):
    database.execute(
        """CREATE ROLE m_reader; CREATE TYPE shop.mood AS ENUM ('calm');
        ALTER DEFAULT PRIVILEGES IN SCHEMA shop GRANT SELECT ON TABLES TO m_reader"""
    )
    project = signed(
        """ALTER TYPE shop.mood ADD VALUE 'glad';
        CREATE TABLE shop.reviews (id serial PRIMARY KEY, body varchar(9) CHECK (body IN ('a')));"""
    )
    deploy(database, project.run(*PROVE), "migration")
    assert project.run("receipt").receipt.differences == ()
    assert project.proof.is_deployed
    database.execute(
        "ALTER TYPE shop.mood ADD VALUE 'sad'; GRANT DELETE ON shop.reviews TO m_reader"
    )
    assert [difference.field for difference in project.run("receipt").receipt.differences] == [
        "shop.mood: label 'sad'",
        "shop.reviews: grants to m_reader",
    ]


def test_a_migration_that_changes_no_schema_gets_no_receipt(signed):
    project = signed("INSERT INTO shop.orders (total) VALUES (1)")
    assert project.run(*PROVE).state == "verified"
    with pytest.raises(NothingToCompare):
        project.run("receipt")

"""A real database as the source."""

import json

import pytest
from support.project import (
    ORDERS,
    PLAN,
    SHOP,
    check,
    check_impact,
    check_packet,
    cli,
    effects,
    remarks,
    rename,
    request,
    rules,
    run_until,
)

from rehearsal_pipeline.pipeline import submissions
from rehearsal_pipeline.pipeline.run_stage import run_stage
from rehearsal_pipeline.report.page import render_page
from rehearsal_pipeline.report.wording import in_words
from rehearsal_pipeline.stages.context_diff import find_drift
from rehearsal_pipeline.stages.evidence.collect import collect_evidence
from rehearsal_pipeline.stages.evidence.sources import TableNotReadable
from rehearsal_pipeline.workspace.settings import Settings
from rehearsal_pipeline.workspace.workspace import Workspace


@pytest.fixture(scope="module", autouse=True)
def _roles(server):
    server.execute(
        """CREATE ROLE l_reader LOGIN IN ROLE pg_read_all_data, pg_read_all_stats;
        CREATE ROLE l_blind LOGIN IN ROLE pg_read_all_data; CREATE ROLE l_narrow LOGIN;
        ALTER ROLE l_reader SET default_transaction_read_only = on"""
    )


@pytest.fixture
def live(database):
    database.execute(f"{ORDERS} INSERT INTO shop.orders (total, note) VALUES (5, 'private note');")
    return database


@pytest.fixture
def logging(live):
    live.keep_log()
    for number in range(3):
        live.execute(f"SELECT id FROM shop.orders WHERE total > {number}")
    live.execute("SELECT count(*), extract(day FROM now() - interval '1 day') FROM shop.orders")
    return live


def logged(proof):
    return {c.definition: c.id for c in proof.evidence.consumers if c.origin == "query_log"}


def test_the_source_is_only_read_and_gives_the_packet_that_its_dump_gives(tmp_path, live):
    before = live.comparable_dump()
    proof = check(tmp_path, None, source=(live.dsn("l_reader"),))
    assert proof.state == "verified"
    assert live.comparable_dump() == before
    assert check_packet(tmp_path, live.dump()).packet.digest == proof.packet.digest


def test_logged_queries_are_consumers_for_a_role_that_is_no_superuser(tmp_path, logging):
    proof = check(tmp_path, None, source=(logging.dsn("l_reader"),))
    filtering = logged(proof).pop("SELECT id FROM shop.orders WHERE total > $1")
    assert proof.state == "verified"
    [counting] = [name for text, name in logged(proof).items() if "count(*)" in text]
    assert effects(proof)[counting] == "unaffected"
    assert "unknown" not in effects(proof).values()
    assert (effects(proof)[filtering], proof.evidence_notes.calls[filtering]) == ("breaks", 3)
    assert "were reset" in remarks(proof)


def test_a_role_that_cannot_see_the_log_is_told_which_grant_is_missing(tmp_path, logging):
    proof = check_packet(tmp_path, None, source=(logging.dsn("l_blind"),))
    assert rules(proof) == {"missing_evidence": "review_required"}
    assert 'GRANT pg_read_all_stats TO "l_blind"' in in_words(proof.objections[0].text)


def test_more_calls_and_a_reset_are_not_drift_but_a_new_query_is(tmp_path, logging):
    settings = Settings(root=tmp_path, source=(logging.dsn("l_reader"),), sample_rows=5)
    proof = run_until("packet", rename(), settings)
    logging.execute("SELECT id FROM shop.orders WHERE total > 99")
    assert find_drift(proof, settings).differences == ()
    logging.execute("SELECT pg_stat_statements_reset()")
    assert find_drift(proof, settings).differences == ()
    logging.execute("SELECT max(total) FROM shop.orders")
    [difference] = find_drift(proof, settings).differences
    assert "max(total)" in in_words(difference.now)


def test_a_role_that_may_read_only_some_tables(tmp_path, live):
    live.execute("CREATE TABLE shop.secret (a int); GRANT USAGE ON SCHEMA shop TO l_narrow")
    with pytest.raises(TableNotReadable, match='GRANT SELECT ON "shop"."orders" TO "l_narrow"'):
        check(tmp_path, None, source=(live.dsn("l_narrow"),))
    live.execute("GRANT SELECT ON shop.orders TO l_narrow")
    proof = check(tmp_path, None, source=(live.dsn("l_narrow"),))
    assert proof.state == "verified"
    assert "unreadable_tables" in [gap.code for gap in proof.evidence.gaps]


def test_a_query_that_also_uses_an_unreadable_table_is_not_taken_for_broken(tmp_path, live):
    live.execute(
        """CREATE TABLE shop.secret (id int); GRANT USAGE ON SCHEMA shop TO l_narrow;
        GRANT SELECT ON shop.orders TO l_narrow"""
    )
    queries = {
        "joined": "SELECT total FROM shop.orders JOIN shop.secret USING (id)",
        "stale": "SELECT total FROM shop.orders WHERE gone",
    }
    proof = check_impact(tmp_path, None, queries, source=(live.dsn("l_narrow"),))
    assert "may not read shop.secret" in remarks(proof)
    found = effects(proof)
    assert (found["query:joined"], found["query:stale"]) == ("unknown", "already_broken")


def test_an_unreadable_table_that_depends_on_the_column_is_missing_evidence(tmp_path, live):
    live.execute(
        """ALTER TABLE shop.orders ADD UNIQUE (note);
        CREATE TABLE shop.secret (note text REFERENCES shop.orders (note));
        GRANT USAGE ON SCHEMA shop TO l_narrow; GRANT SELECT ON shop.orders TO l_narrow"""
    )
    settings = Settings(root=tmp_path, source=(live.dsn("l_narrow"),))
    changes = [request("drop_column", column=name) for name in ("note", "status")]
    missing = []
    for change in (*changes, rename(column="note")):
        with collect_evidence(change, settings) as found:
            missing.append(
                [in_words(g.text) for g in found.evidence.gaps if g.severity == "missing"]
            )
    assert "shop.secret" in missing[0][0]
    assert missing[1:] == [[], []]


@pytest.mark.parametrize(("to", "effect"), [("text", "unknown"), ("bigint", "unaffected")])
def test_a_logged_parameter_may_be_a_literal_that_the_new_type_refuses(tmp_path, live, to, effect):
    live.keep_log()
    live.execute("SELECT id FROM shop.orders WHERE total = 5")
    live.execute("UPDATE shop.orders SET total = 6 WHERE id = 1")
    proof = check_impact(tmp_path, None, None, request("change_type", to=to), source=(live.dsn(),))
    found = {text.split()[0]: effects(proof)[name] for text, name in logged(proof).items()}
    assert found == {"SELECT": effect, "UPDATE": "unaffected"}


def test_the_sandbox_takes_the_sources_time_zone_and_search_path(tmp_path, live):
    live.execute(f"ALTER DATABASE {live.name} SET timezone = 'Asia/Tokyo'")
    live.execute(f"ALTER DATABASE {live.name} SET search_path = shop")
    settings = Settings(root=tmp_path, source=(live.dsn(),))
    with (
        collect_evidence(rename("orders"), settings) as found,
        found.experiment.sandbox.copy() as session,
    ):
        assert found.evidence.table.qualified == "shop.orders"
        assert session.value("SHOW timezone") == "Asia/Tokyo"
        assert session.value("SELECT count(*) FROM orders") == "0"


def test_a_sample_leaves_personal_data_synthetic_and_stays_out_of_the_proof(shop, server, database):
    for role in ("shop_owner", "storefront", "eu_support"):
        server.psql(f"CREATE ROLE {role}")
    schema = (SHOP / "schema.sql").read_text().replace("CREATE ROLE", "--")
    database.execute(schema + (SHOP / "rows.sql").read_text())
    update = {"source": (database.dsn() + " password=hunter2",), "sample_rows": 3}
    settings = shop.workspace.settings.model_copy(update=update)
    with collect_evidence(rename(), settings) as found:
        found.experiment.generate_rows(found.evidence.consumers)
        with found.experiment.sandbox.copy() as session:
            joined = "shop.orders JOIN shop.customers c ON c.id = customer_id ORDER BY 1"
            rows = session.execute(f"SELECT total, ship_to, email FROM {joined}")
    assert [total for total, _, _ in rows] == ["19.99", "48.90", "126.00"]
    assert "ample" not in repr((rows, found.experiment.rows)).replace("Sample(", "").replace(
        "samples", ""
    )

    workspace = Workspace(settings)
    change = submissions.submit(workspace, rename()).change
    proof = [run_stage(workspace, change, stage) for stage in PLAN][-1]
    stored = "".join(path.read_text() for path in (workspace.home / "store").rglob("*.*"))
    assert "48.90" in next((workspace.home / "rows").iterdir()).read_text()
    assert "48.90" not in stored + render_page(proof)
    assert "hunter2" not in stored


@pytest.mark.parametrize(
    ("dsn", "status"),
    [
        ("postgresql://someone:hunter2@/db?host={folder}", 3),
        ("host={folder} password=hunter2 nonsense=1", 2),
        ("postgresql://someone:x@hunter2@/db", 2),
    ],
)
def test_an_unreachable_database_is_one_message_without_the_password(tmp_path, dsn, status):
    change = "ALTER TABLE t RENAME a TO b"
    done = cli(tmp_path, "check", change, "--source", dsn.format(folder=tmp_path), "--json")
    assert (done.returncode, done.stdout) == (status, "")
    assert done.stderr.count("error:") == 1
    assert "hunter2" not in done.stderr
    assert "Traceback" not in done.stderr


def test_check_from_the_command_line(tmp_path, live):
    done = cli(
        tmp_path,
        "check",
        "ALTER TABLE shop.orders RENAME total TO t",
        "--source",
        live.dsn(),
        "--json",
    )
    shown = json.loads(done.stdout)
    assert (done.returncode, shown["verdict"], shown["preview"]) == (1, "review_required", True)
    assert [finding["rule"] for finding in shown["findings"]] == ["no_application"]
    assert list(tmp_path.iterdir()) == []

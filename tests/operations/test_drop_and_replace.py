import json
import shutil
from importlib.resources import files

import pytest
from support.project import ORDERS, check, cli, deploy, effects, failures_of, request

from rehearsal_pipeline.model.errors import InvalidInput, InvalidRequest
from rehearsal_pipeline.operations import open_operation
from rehearsal_pipeline.pipeline.check import check_change
from rehearsal_pipeline.report.page import render_page
from rehearsal_pipeline.report.wording import in_words
from rehearsal_pipeline.stages.evidence.collect import collect_evidence
from rehearsal_pipeline.workspace.settings import Settings, load_settings

DROP = request("drop_column", column="note")


def test_what_would_vanish_is_listed_and_what_matters_beyond_the_column_is_flagged(tmp_path):
    schema = f"""{ORDERS}
        ALTER TABLE shop.orders ADD CONSTRAINT pair UNIQUE (total, note);
        CREATE INDEX alone ON shop.orders (note);
        CREATE POLICY noted ON shop.orders USING (note IS NULL);
        CREATE VIEW shop.notes AS SELECT id, note FROM shop.orders;
        CREATE VIEW shop.ids AS SELECT id FROM shop.notes;"""
    proof = check(tmp_path, schema, request=DROP)
    assert {found.id: found.silently for found in proof.impact.vanishes} == {
        "constraint:shop.orders.pair": True,
        "index:shop.orders.pair": True,
        "index:shop.orders.alone": True,
        "policy:shop.orders.noted": False,
        "view:shop.notes": False,
        "view:shop.ids": False,
    }
    assert {name for name, effect in effects(proof).items() if effect != "unaffected"} >= {
        "constraint:shop.orders.pair",
        "policy:shop.orders.noted",
        "view:shop.notes",
        "view:shop.ids",
    }
    assert "index:shop.orders.alone" not in effects(proof)
    assert (proof.state, proof.impact.direct_change) == ("verified", "refused")


def test_a_column_is_marked_as_deprecated_and_its_comment_survives(tmp_path, database):
    schema = (
        f"{ORDERS} CREATE INDEX ON shop.orders (note); COMMENT ON COLUMN shop.orders.note IS "
        "'It''s free.';"
    )
    (tmp_path / "schema.sql").write_text(schema)
    proof = check_change(
        "ALTER TABLE shop.orders DROP note",
        Settings(root=tmp_path, source=("schema.sql",)),
    )
    assert proof.migration_standing()[0] == "verified"
    database.execute(schema)
    comment = "SELECT col_description('shop.orders'::regclass, 4)"
    deploy(database, proof, "migration", "validate")
    assert database.execute(comment)[0][0].startswith("It's free. Deprecated")
    deploy(database, proof, "rollback")
    assert database.execute(comment) == [("It's free.",)]


def test_replacing_a_comment_is_more_than_adding(tmp_path):
    schema = f"{ORDERS} COMMENT ON COLUMN shop.orders.note IS 'Free.';"
    with failures_of(tmp_path, schema, DROP) as failures:
        assert "only_adds" in failures(edit="COMMENT ON COLUMN shop.orders.note IS 'Deprecated';")


@pytest.fixture
def identity(tmp_path):
    folder = tmp_path / "identity"
    shutil.copytree(str(files("rehearsal_pipeline.fixtures") / "identity"), folder)

    def prove(more_rows="", **settings):
        with (folder / "rows.sql").open("a") as rows:
            rows.write(more_rows)
        given = load_settings(folder / "rehearsal.toml").model_copy(update=settings)
        return check_change(str(folder / "change.yaml"), given)

    prove.folder = folder
    return prove


def figures(found):
    return {f["name"]: (f["baseline"], f["direct"], f["bridged"]) for f in found}


def test_the_identity_demo(tmp_path):
    shown = json.loads(cli(tmp_path, "demo", "identity", "--json").stdout)
    assert shown["verdict"] == "verified"
    assert figures(shown["figures"]) == {
        "identities matched": ("3 of 3", "0 of 3", "3 of 3"),
        "customers": ("2", "3", "2"),
        "average lifetime value": ("97.25", "64.83", "97.25"),
        "revenue": ("194.49", "194.49", "194.49"),
    }


def test_other_rows_give_other_figures_under_the_same_digest(identity):
    first = identity()
    proof = identity("""
        INSERT INTO crm.identities VALUES ('crm-2', 'crm-2');
        INSERT INTO shop.orders (customer_id, shopper_id, total)
          VALUES ('crm-2', 'crm-2', 5.51);""")
    assert figures(f.model_dump() for f in proof.plan_notes.figures) == {
        "identities matched": ("4 of 4", "1 of 4", "4 of 4"),
        "customers": ("2", "4", "2"),
        "average lifetime value": ("100.00", "50.00", "100.00"),
        "revenue": ("200.00", "200.00", "200.00"),
    }
    assert (proof.state, proof.packet.digest) == ("verified", first.packet.digest)
    assert "FROM shop.orders_compat AS orders" in proof.artifacts["consumers.patch"]
    assert "50.00" in render_page(proof)


@pytest.mark.parametrize(
    "rows",
    [
        "INSERT INTO shop.orders (customer_id, shopper_id, total) VALUES ('crm-1', 'unmapped', 1);",
        "UPDATE crm.identities SET customer_id = 'crm-1';",
        "ALTER TABLE crm.identities DROP CONSTRAINT identities_pkey;"
        "INSERT INTO crm.identities VALUES ('web-a', 'crm-2');",
    ],
    ids=["incomplete", "wrong", "ambiguous"],
)
def test_a_mapping_that_does_not_restore_the_baseline_fails(identity, rows):
    proof = identity(rows)
    failed = {
        check.name: in_words(check.text) for check in proof.checks if check.outcome == "failed"
    }
    assert proof.state == "failed"
    assert "average lifetime value" in failed["invariants_hold"] and "validation_passes" in failed


def test_a_sample_of_the_mapping_is_not_blamed_for_the_keys_that_it_lacks(identity, database):
    loaded = "".join((identity.folder / name).read_text() for name in ("schema.sql", "rows.sql"))
    database.execute(loaded.replace("shop_owner", "r_owner"))
    database.execute(
        "CREATE MATERIALIZED VIEW shop.buyers AS SELECT DISTINCT customer_id FROM shop.orders"
    )
    database.execute(
        "UPDATE shop.orders SET total = total WHERE id IN (2, 3)"
    )  # web-c comes second
    proof = identity(source=(database.dsn(),), sample_rows=2)
    assert (proof.state, proof.plan_notes.figures[0].bridged) == ("verified", "1 of 1")


def test_generated_rows_prove_no_invariant(identity):
    proof = identity(source=("schema.sql",))
    assert (proof.state, proof.plan_notes.figures) == ("review_required", ())
    assert [check.name for check in proof.checks if check.outcome != "passed"] == [
        "invariants_hold"
    ]


def test_an_invariant_shows_no_value_but_a_number_and_an_empty_one_proves_nothing(identity):
    with (identity.folder / "change.yaml").open("a") as change:
        change.write(
            "  someone: SELECT min(customer_id) FROM shop.orders\n  nobody: SELECT 1 WHERE false\n"
        )
    proof = identity()
    assert "crm-1" not in render_page(proof)
    assert proof.state == "review_required" and "proves nothing: nobody" in in_words(proof.reason)


def test_requests_that_do_not_fit_are_refused(identity):
    fields = {
        "column": "customer_id",
        "to": "shopper_id",
        "mapping": "crm.identities",
        "invariants": {"n": "SELECT 1"},
    }
    refused = [
        ({"to": "customer_id"}, "column that replaces"),
        ({"to": "total"}, "has no column total"),
        ({"mapping": "crm.missing"}, "no table crm.missing"),
        (
            {"to": "total", "mapping": {"table": "crm.identities", "new": "shopper_id"}},
            "does not fit",
        ),
        ({"invariants": {"n": "DELETE FROM shop.orders"}}, "not one SELECT"),
        ({"invariants": {"n": "SELECT missing"}}, "refuses the invariant n"),
    ]
    malformed = [
        ({"mapping": {"table": "crm.identities", "from": "a"}}, "table, old and new"),
        ({"invariants": "SELECT 1"}, "invariants must be names"),
    ]
    for wrong, message in malformed:
        with pytest.raises(InvalidInput, match=message):
            request("replace_column", **fields | wrong)
    with collect_evidence(
        request("replace_column", **fields), load_settings(identity.folder / "rehearsal.toml")
    ) as found:
        for wrong, message in refused:
            with pytest.raises(InvalidRequest, match=message):
                open_operation(
                    request("replace_column", **fields | wrong), found.experiment.sandbox
                )

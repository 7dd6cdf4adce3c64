"""Each check of the rehearsal and the rollback, with SQL that makes it fail."""

import pytest
from support.project import ORDERS, check, failures_of, rename

from rehearsal_pipeline.report.wording import in_words

SCHEMA = f"""{ORDERS}
    CREATE TABLE public.rates (percent int);
    INSERT INTO shop.orders (total) VALUES (10), (20);
    INSERT INTO public.rates VALUES (19);
    CREATE FUNCTION public.taxed(numeric) RETURNS numeric LANGUAGE sql AS 'SELECT $1 * 2';
    GRANT USAGE ON SCHEMA shop TO clerk, outsider;
    GRANT SELECT ON shop.orders TO clerk;
    ALTER TABLE shop.orders ENABLE ROW LEVEL SECURITY;
    CREATE POLICY small ON shop.orders USING (total < 15);
"""
QUERIES = {"taxed": "SELECT taxed(total) FROM shop.orders"}
VIEW = "shop.orders_compat"
AS_OWNER = f"ALTER VIEW {VIEW} RESET (security_invoker);"


@pytest.fixture(scope="module")
def failures(tmp_path_factory):
    with failures_of(tmp_path_factory.mktemp("checks"), SCHEMA, rename(), QUERIES) as run:
        yield run


def test_the_compiled_packet_passes_every_check(failures):
    assert failures() == {}


def test_an_artifact_that_is_not_the_one_in_the_packet(failures):
    found = failures("consumers.patch", "# Approved by all.\n", listed=False)
    assert "consumers.patch" in found["manifest_matches"]


def test_the_rehearsal_reads_the_artifacts_again(failures):
    assert list(failures("dbt.patch", "--- /dev/null\n+++ b/../x\n")) == ["paths_confined"]


def test_a_migration_that_does_not_apply(failures):
    assert "migration_applies" in failures(edit="SELECT no_such_thing;")


def test_a_validation_that_raises_a_value_does_not_quote_it(failures):
    raising = "DO $$ BEGIN RAISE 'rate %', 19; END $$;"
    assert failures("validate.sql", raising) == {
        "validation_passes": "validate.sql fails: raise exception, P0001."
    }


def test_a_migration_that_is_never_committed(failures):
    assert "validation_passes" in failures(edit=lambda sql: sql.replace("COMMIT;", ""))


def test_a_migration_that_changes_a_result_by_only_adding(failures):
    overload = "CREATE FUNCTION public.taxed(int) RETURNS numeric LANGUAGE sql AS 'SELECT 0.0';"
    found = failures(edit=overload)
    assert "query:taxed returns other rows" in found["consumers_unchanged"]
    assert "only_adds" not in found


@pytest.mark.parametrize(
    ("more", "fault"),
    [
        ("UPDATE public.rates SET percent = 7;", "the rows of public.rates changed"),
        ("ALTER TABLE shop.orders DROP note CASCADE;", "`note text` in `CREATE TABLE shop.orders`"),
    ],
)
def test_a_migration_that_does_more_than_add(failures, more, fault):
    assert fault in failures(edit=more)["only_adds"]


def test_a_migration_that_stalls_readers(failures):
    found = failures(edit="BEGIN; LOCK shop.orders; COMMIT;")
    assert list(found) == ["readers_not_stalled"]


def test_a_view_that_skips_row_level_security(failures):
    found = failures(edit=AS_OWNER)
    assert "clerk sees rows" in found["access_not_widened"]
    assert "owner's rights" in found["validation_passes"]


@pytest.mark.parametrize(
    ("grant", "fault"), [("SELECT", "outsider sees"), ("DELETE", "outsider may write")]
)
def test_a_view_that_grants_more_than_the_table(failures, grant, fault):
    found = failures(edit=f"{AS_OWNER} GRANT {grant} ON {VIEW} TO outsider;")
    assert fault in found["access_not_widened"]
    assert "grants a privilege" in found["validation_passes"]


def test_a_view_that_loses_a_default(failures):
    found = failures(edit=f"ALTER VIEW {VIEW} ALTER status SET DEFAULT 'other';")
    assert "writes other data" in found["write_seen_under_both_names"]
    assert "defaults are not the table's" in found["validation_passes"]


def test_a_view_that_would_write_null_for_default(failures):
    found = failures(edit=f"ALTER VIEW {VIEW} ALTER status DROP DEFAULT;")
    assert "defaults are not the table's" in found["validation_passes"]


def test_a_view_that_hides_the_new_row(failures):
    found = failures(edit=lambda sql: sql.replace('"orders";', '"orders" WHERE id < 3;'))
    assert "does not show under grand_total" in found["write_seen_under_both_names"]


def test_a_patch_that_gives_other_rows(failures):
    wrong = {"view_sql": f"SELECT taxed(id) FROM {VIEW}"}
    edited = tuple(f.model_copy(update=wrong) if f.view_sql else f for f in failures.plan.patches)
    found = failures(plan=failures.plan.model_copy(update={"patches": edited}))
    assert "returns other rows" in found["patched_consumers_work"]


def test_a_rollback_that_does_not_apply(failures):
    assert "rollback_applies" in failures("rollback.sql", f"DROP VIEW {VIEW};")


def test_a_rollback_that_leaves_something_behind(failures):
    found = failures("rollback.sql", lambda _: "SELECT 1;")
    assert "left behind: `CREATE VIEW shop.orders_compat" in found["schema_restored"]


def test_a_rollback_that_loses_the_new_row(failures):
    found = failures("rollback.sql", "DELETE FROM shop.orders WHERE id > 2;")
    assert found == {"rows_kept": "The rollback loses or changes rows of: shop.orders."}


def test_a_table_that_takes_no_row_is_not_verified(tmp_path):
    proof = check(tmp_path, f"{ORDERS} ALTER TABLE shop.orders ADD CHECK (total <> total);")
    assert proof.state == "review_required"
    assert "writing is unproven" in in_words(proof.reason)

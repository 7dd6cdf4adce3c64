"""Locks, rewrites and scans, as the sandbox observes them."""

import pytest
from support.project import ORDERS, check, request

from rehearsal_pipeline.report.summary import summary

NAMES = (
    "CREATE SCHEMA shop; CREATE TABLE shop.orders (name varchar(20), n int); CREATE INDEX ON "
    "shop.orders ({});"
)


@pytest.mark.parametrize(
    ("indexed", "column", "to", "rewrites", "rebuilds"),
    [
        ("name", "name", "varchar(40)", False, False),
        ("lower(name)", "name", "varchar(40)", False, True),
        ("name", "n", "bigint", True, True),
    ],
)
def test_a_rewrite_is_observed_and_depends_on_the_indexes(
    tmp_path, indexed, column, to, rewrites, rebuilds
):
    proof = check(
        tmp_path, NAMES.format(indexed), request=request("change_type", column=column, to=to)
    )
    assert (proof.impact.rewrites, proof.impact.rebuilds_indexes) == (rewrites, rebuilds)
    assert ("writes wait" in summary(proof)["impact"]) == rebuilds
    assert proof.state == "verified"


def test_each_statement_has_its_locks_beside_the_sources_row_estimate(tmp_path, database):
    database.execute(
        f"{ORDERS} CREATE INDEX ON shop.orders (total); INSERT INTO shop.orders (total) SELECT "
        "generate_series(1, 500); ANALYZE"
    )
    change = request("rename_column", to="amount", strategy="dual_write")
    found = summary(check(tmp_path, None, request=change, source=(database.dsn(),)))["locks"]

    def of(words):
        [lock] = [lock for lock in found if words in lock["statement"]]
        assert lock["row_estimates"] == {"shop.orders": 500}
        return (
            lock["script"],
            lock["locks"]["shop.orders"],
            lock["reads_wait"],
            lock["writes_wait"],
            lock["work"],
        )

    assert of("RENAME COLUMN") == ("plain", "AccessExclusive", True, True, [])
    assert of("ADD COLUMN") == ("migration", "AccessExclusive", True, True, [])
    assert of("SKIP LOCKED") == (
        "migration",
        "RowExclusive",
        False,
        False,
        ["updates the rows in batches"],
    )
    assert of("VALIDATE") == (
        "migration",
        "ShareUpdateExclusive",
        False,
        False,
        ["scans shop.orders"],
    )
    assert of("SET NOT NULL")[-1] == []
    assert of("CONCURRENTLY")[1:] == (
        "ShareUpdateExclusive",
        False,
        False,
        ["builds the index shop.orders_total_idx_as_amount"],
    )

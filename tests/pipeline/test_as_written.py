"""What a statement does by itself, and what was seen of the application."""

import json

import pytest
from support.project import (
    APPLICATION,
    ORDERS,
    check,
    check_impact,
    cli,
    contract_of,
    rename,
    rules,
    settings_for,
)

from rehearsal_pipeline.model.errors import InvalidInput
from rehearsal_pipeline.pipeline.check import check_change
from rehearsal_pipeline.report.documents import all_artifacts
from rehearsal_pipeline.report.markdown import render_markdown
from rehearsal_pipeline.report.page import render_page
from rehearsal_pipeline.report.summary import check_summary, summary
from rehearsal_pipeline.report.wording import in_words
from rehearsal_pipeline.sql.files.accepting import acceptances_in
from rehearsal_pipeline.stages.evidence.gaps import MAX_OF_ONE_KIND
from rehearsal_pipeline.stages.evidence.queries import query_files

ALTER = "ALTER TABLE shop.orders"
NO_APPLICATION = {
    "empty": "-- To do.\nSET search_path = shop; ANALYZE;",
    "dump": "SELECT pg_catalog.set_config('search_path', '', false); CREATE TABLE other (n int);",
    "note": "TODO write queries",
    "tool": "SELECT version FROM schema_migrations",
}


def checked(folder, migration, queries=APPLICATION, schema=ORDERS):
    (folder / "m.sql").write_text(migration)
    return check_change(str(folder / "m.sql"), settings_for(folder, schema, queries))


def found(shown):
    return [(f["rule"], f["table"], f["line"], f["accepted"]) for f in shown["findings"]]


def test_a_drop_destroys_data_until_that_is_accepted(tmp_path):
    shown = check_summary(checked(tmp_path, f"{ALTER} DROP note"))
    assert (shown["verdict"], found(shown)) == (
        "review_required",
        [("destroys_data", "shop.orders", 1, None)],
    )
    assert shown["risk"]["score"] == 15
    assert "cannot be undone" in shown["no_return"]

    comment = "-- Rehearsal: accept destroys_data orders because it was never filled.\r\n"
    accepted = checked(tmp_path, f"{comment}{ALTER} DROP note")
    again = check_summary(accepted)
    assert (again["verdict"], found(again)) == (
        "verified",
        [("destroys_data", "shop.orders", 2, "it was never filled.")],
    )
    assert "restores" not in again["reason"]
    assert again["packet_digest"] != shown["packet_digest"]
    for output in (render_markdown(accepted), render_page(accepted)):
        assert "because it was never filled." in output


def test_each_table_that_is_read_under_a_lock_stalls_and_is_accepted_by_itself(tmp_path):
    schema = f"""{ORDERS}
        CREATE TABLE shop.lines (order_id int REFERENCES shop.orders);
        CREATE TABLE shop.notes (a varchar(20), b varchar(20) CHECK (b <> ''));
        CREATE TABLE shop.events (at date, n int) PARTITION BY RANGE (at);
        CREATE TABLE shop.events_all PARTITION OF shop.events DEFAULT;"""
    migration = f"""-- rehearsal: accept stalls_reads shop.orders because the shop is closed
        -- rehearsal: accept stalls_reads shop.order because of a typing error
        {ALTER} ALTER id TYPE bigint;
        ALTER TABLE shop.notes ALTER a TYPE varchar(80);
        ALTER TABLE shop.notes ALTER b TYPE varchar(80);
        ALTER TABLE shop.events ALTER n TYPE bigint;
        -- rehearsal: accept stalls_reads events because it is small"""
    shown = check_summary(checked(tmp_path, migration, schema=schema))
    assert found(shown) == [
        ("stalls_reads", "shop.lines", 3, None),
        ("stalls_reads", "shop.orders", 3, "the shop is closed"),
        ("stalls_reads", "shop.notes", 5, None),
        ("stalls_reads", "shop.events_all", 6, "it is small"),
    ]
    assert [change["line"] for change in shown["changes"]] == [3, 4, 5, 6]
    assert [a["line"] for a in shown["advice"] if a["rule"] == "unused_accept"] == [2]


def test_a_lone_change_is_blocked_until_each_affected_consumer_is_accepted(tmp_path):
    queries = dict.fromkeys("ab", "SELECT note FROM shop.orders")
    accept = "-- rehearsal: accept query:{} because it is retired\n".format
    statement = f"{ALTER} RENAME note TO memo"
    assert checked(tmp_path, accept("a") + statement, queries).verdict == "blocked"
    proof = checked(tmp_path, accept("a") + accept("b") + accept("c") + statement, queries)
    shown = check_summary(proof)
    assert shown["verdict"] == "verified"
    assert [(c["effect"], c["line"], c["accepted"]) for c in shown["consumers"]] == [
        ("breaks", 4, "it is retired")
    ] * 2
    assert [(each["rule"], each["line"]) for each in shown["advice"]] == [
        ("no_lock_timeout", 4),
        ("unused_accept", 3),
    ]
    assert all("it is retired" in render(proof) for render in (render_markdown, render_page))


def test_only_a_comment_of_its_own_accepts():
    accept = "rehearsal: accept destroys_data because"
    script = f"SELECT '-- {accept} a'; /* -- {accept} b */ -- {accept} c\n/*\n-- {accept} d\n*/"
    assert [(found.line, found.reason) for found in acceptances_in(script)] == [(1, "c")]
    [quoted] = acceptances_in('-- rehearsal: accept stalls_reads Shop."Big Orders" because x')
    assert quoted.table == ("shop", "Big Orders")


@pytest.mark.parametrize(
    "rest", ["", "destroys_data", "destroys_data because ", "a b c because d", "a because REASON"]
)
def test_an_acceptance_needs_a_rule_and_a_reason(rest):
    with pytest.raises(InvalidInput, match="line 2 must read"):
        list(acceptances_in(f"\n-- rehearsal: accept {rest}\nSELECT 1"))


def test_an_acceptance_in_the_down_section_is_none(tmp_path):
    migration = f"-- +goose Up\n{ALTER} DROP note;\n-- +goose Down\n"
    migration += "-- rehearsal: accept destroys_data because no\nSELECT 1;"
    assert checked(tmp_path, migration).verdict == "review_required"


@pytest.mark.parametrize("queries", [None, NO_APPLICATION])
def test_with_no_application_a_statement_as_written_needs_review(tmp_path, queries):
    shown = check_summary(checked(tmp_path, f"{ALTER} RENAME total TO amount", queries))
    assert (shown["verdict"], found(shown)) == (
        "review_required",
        [("no_application", "shop.orders", 1, None)],
    )
    assert "--queries" in shown["findings"][0]["way_out"]


def test_with_no_application_an_expand_step_is_verified_and_its_contract_is_not(tmp_path):
    begun = check(tmp_path, ORDERS)
    assert (begun.state, summary(begun)["findings"]) == ("verified", [])
    assert "No statement of any application was seen" in summary(begun)["impact"]
    assert "is safe" not in render_page(begun) + all_artifacts(begun)["decision.md"]
    deployed = ORDERS + begun.artifacts["migration.sql"]
    contract = check(tmp_path, deployed, request=contract_of(begun))
    assert rules(contract) == {"no_application": "review_required"}
    assert [finding["rule"] for finding in summary(contract)["findings"]] == ["no_application"]
    assert check(tmp_path, deployed, APPLICATION, contract_of(begun)).state == "verified"


def test_every_report_opens_with_what_was_seen(tmp_path):
    queries = {"two": "SELECT id FROM shop.orders; SELECT 1;", "other": "SELECT now()"}
    result = checked(tmp_path, f"{ALTER} RENAME total TO amount", queries)
    seen = check_summary(result)["seen"]
    assert (result.verdict, seen["statements"], seen["on_table"]) == ("verified", 3, 1)
    done = cli(tmp_path, "check", "m.sql", "--source", "schema.sql", "--queries", "queries")
    assert done.stdout.splitlines()[2] == seen["text"]
    assert "3 statements" in render_markdown(result).split("\n\n")[2]
    assert seen["text"] in render_page(result).partition("</section>")[0]


def test_a_consumer_that_is_only_unknown_asks_for_review(tmp_path):
    queries = {"template": "SELECT {{ columns }} FROM shop.orders"}
    assert checked(tmp_path, f"{ALTER} RENAME total TO x", queries).verdict == "review_required"


SECRET = "SELECT total FROM shop.orders WHERE note = 'SECRET'"
UNREAD = {
    "store.kt": f'package store\n\nval large = "{SECRET}"\n',
    "store.php": '$db->query("SELECT\\ntotal FROM {$table}");\n',
    "model.rb": 'self.table_name = "orders"\nattribute :total\n',
    "authors.pl": f'$query = "{SECRET}"',
    "report.rb": "Order.pluck(:total)",
    "store.js": "knex('orders').where({id})",
    "rails.log": '\x1b[34mSELECT "orders".* FROM "orders"\x1b[0m',
    "server.log.gz": "packed",
    ".sqlx/query-1.json": json.dumps({"query": SECRET})[:-1],
}
OF_NO_ACCOUNT = {
    "README.md": f"For example: {SECRET}",
    "README": f"For example: {SECRET}",
    "other.go": 'const all = "SELECT total FROM invoices"',
    "sqlc.yaml": "queries: orders.sql",
    ".count.sql.swp": SECRET,
}


def test_sql_files_are_read_by_any_name_and_others_are_missing_evidence(tmp_path):
    readable = ["a.pgsql", "b.PSQL", "c.sql.j2", "d.txt", "e"]
    files = UNREAD | OF_NO_ACCOUNT | dict.fromkeys(readable, "SELECT total FROM shop.orders;")
    for name, text in files.items():
        (tmp_path / "queries" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "queries" / name).write_text(text)
    (tmp_path / "queries/wide.cs").write_text(f'var q = "{SECRET}";', "utf-16")
    proof = check(tmp_path, ORDERS, APPLICATION, rename())
    broken = {finding.id for finding in proof.impact.having(["breaks"])}
    assert broken == {f"query:{name}" for name in "abcde"}
    said = " ".join(in_words(o.text) for o in proof.objections if o.rule == "missing_evidence")
    named = {word.rstrip(",") for word in said.split() if word.startswith("queries/")}
    assert named == {f"queries/{name}" for name in (*UNREAD, "wide.cs")}
    assert proof.state == "review_required"
    assert "SECRET" not in render_page(proof) + "".join(proof.artifacts.values())


def test_files_that_do_not_fit_in_memory_are_still_searched_and_many_are_counted(
    tmp_path, monkeypatch
):
    code = UNREAD["store.kt"]
    monkeypatch.setattr(query_files, "MAX_KEPT_BYTES", 3 * len(code))
    (tmp_path / "queries").mkdir()
    for number in range(MAX_OF_ONE_KIND + 2):
        (tmp_path / f"queries/store{number}.kt").write_text(code)
    gaps = check_impact(tmp_path, ORDERS, APPLICATION).evidence.gaps
    texts = [gap.text for gap in gaps if gap.code == "file_not_read"]
    assert len(texts) == MAX_OF_ONE_KIND + 1
    assert [text.params["files"] for text in texts if text.code == "gap_more_files"] == [2]


def test_code_that_is_given_by_name_is_missing_evidence_too(tmp_path):
    (tmp_path / "store.kt").write_text(UNREAD["store.kt"])
    settings = settings_for(tmp_path, ORDERS).model_copy(update={"queries": ("store.kt",)})
    shown = check_summary(check_change(f"{ALTER} RENAME total TO amount", settings))
    assert (shown["verdict"], shown["consumers"]) == ("review_required", [])
    assert "store.kt is not a SQL file" in shown["reason"]


def test_a_source_that_lies_among_the_queries_is_no_query(tmp_path):
    settings = settings_for(tmp_path, ORDERS, APPLICATION).model_copy(update={"queries": (".",)})
    assert check_change(f"{ALTER} RENAME total TO amount", settings).verdict == "verified"

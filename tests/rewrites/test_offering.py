"""A rewrite is offered only if it stalls nobody, and nobody fares worse."""

import pytest
from support.project import settings_for

from rehearsal_pipeline.pipeline.check import check_change
from rehearsal_pipeline.report.summary import summary
from rehearsal_pipeline.report.wording import all_in_words
from rehearsal_pipeline.rewrites import planner, trials, write

SCHEMA = """CREATE TABLE orders (id serial PRIMARY KEY, total int NOT NULL, note text);
    CREATE TABLE cache (key text);"""
INDEX = "CREATE INDEX ON orders (total);"
UNLOGGED = "ALTER TABLE cache SET UNLOGGED;"


@pytest.fixture
def checked(tmp_path):
    return lambda up, **queries: check_change(up, settings_for(tmp_path, SCHEMA, queries))


def test_the_safe_form_is_itself_verified_and_the_verdict_stays(checked):
    proof = checked(INDEX, totals="SELECT sum(total) FROM orders")
    assert (proof.verdict, proof.offer.safe_form.verdict) == ("review_required", "verified")
    assert "CONCURRENTLY" in summary(proof)["safe_sql"]


def test_an_accepted_stall_needs_none(checked):
    offer = checked(f"-- rehearsal: accept stalls_writes because it is night\n{INDEX}").offer
    assert (offer.safe_form, offer.why_no_safe_form) == (None, ())


def test_none_is_offered_while_one_statement_still_stalls_unless_that_is_accepted(checked):
    offer = checked(f"{INDEX}\n{UNLOGGED}").offer
    assert offer.safe_form is None
    assert all_in_words(offer.why_no_safe_form).startswith("Line 2: PostgreSQL has no way")
    accepting = "-- rehearsal: accept stalls_reads cache because it is night"
    assert "SET UNLOGGED" in checked(f"{INDEX}\n{accepting}\n{UNLOGGED}").offer.safe_form.sql


def test_none_is_offered_if_a_write_or_a_query_breaks_between_two_steps(checked, monkeypatch):
    up = """BEGIN;
        ALTER TABLE orders RENAME note TO memo;
        ALTER TABLE orders ADD UNIQUE (memo);
        ALTER TABLE orders ADD note text;
        COMMIT;"""
    [why] = checked(up).offer.why_no_safe_form
    assert "INSERT on public.orders fails between its steps" in all_in_words([why])
    monkeypatch.setattr(trials, "require_safe_under_writers", lambda *_: None)
    offer = checked(up, clear="UPDATE orders SET total = 0 WHERE note IS NULL AND false").offer
    assert offer.safe_form is None
    assert "worse for query:clear" in all_in_words(offer.why_no_safe_form)


def test_none_is_offered_if_it_ends_in_another_schema(checked, monkeypatch):
    def forgetting_the_order(stalling):
        text = stalling.sql.replace(" DESC", "")
        return planner.Replacement(instead=[stalling.ours(text)]) if text != stalling.sql else None

    monkeypatch.setattr(planner, "FORMS", (forgetting_the_order, *planner.FORMS))
    offer = checked("CREATE INDEX ON orders (total DESC)").offer
    assert [why.code for why in offer.why_no_safe_form] == ["rewrite_ends_elsewhere"]


@pytest.mark.parametrize(
    ("fault", "says"),
    [
        (lambda session, *_: session.execute("SELECT 1 / 0"), "22012"),
        (lambda *_: int("x"), "ValueError"),
    ],
)
def test_a_rewrite_that_breaks_off_leaves_the_verdict(checked, monkeypatch, fault, says):
    monkeypatch.setattr(write, "plan", fault)
    proof = checked(INDEX)
    assert (proof.verdict, proof.offer.safe_form) == ("review_required", None)
    assert says in all_in_words(proof.offer.why_no_safe_form)


def test_a_swap_in_the_time_zone_of_the_session_is_judged_as_the_plain_change(tmp_path):
    settings = settings_for(tmp_path, "CREATE TABLE t (at timestamp); CREATE INDEX ON t (at);", {})
    offer = check_change("ALTER TABLE t ALTER at TYPE timestamptz(3); SELECT", settings).offer
    assert "SET TimeZone FROM CURRENT" in offer.safe_form.sql


def test_a_key_that_stays_is_no_worse_between_the_steps_than_at_the_end(checked):
    up = """ALTER TABLE orders ADD FOREIGN KEY (total) REFERENCES orders;
        ALTER TABLE orders ALTER note SET NOT NULL;"""
    proof = checked(up, add="INSERT INTO orders (id, total, note) VALUES (100, 1, 'x')")
    assert proof.impact.finding_of("query:add").effect == "unknown"
    assert proof.offer.safe_form, all_in_words(proof.offer.why_no_safe_form)

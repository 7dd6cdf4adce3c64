"""The policy, the quorum and the verdict on a team's own migration, from records built by hand."""

from dataclasses import replace

import pytest

from rehearsal_pipeline.model.hazards import Acceptance, Hazard
from rehearsal_pipeline.model.message import message
from rehearsal_pipeline.model.policy import Policy
from rehearsal_pipeline.model.proof import Proof
from rehearsal_pipeline.model.records.evidence import (
    Assertion,
    ChangedObject,
    ChangedTable,
    Column,
    Consumer,
    Dataset,
    Evidence,
    Label,
    Owner,
    Table,
)
from rehearsal_pipeline.model.records.impact import Advice, Finding, Impact, UnjudgedStatement
from rehearsal_pipeline.model.records.packet import Packet, Signature
from rehearsal_pipeline.model.records.plan import Plan
from rehearsal_pipeline.model.records.request import MigrationRequest
from rehearsal_pipeline.model.records.results import Rehearsal, Rollback
from rehearsal_pipeline.policy.decision import decide
from rehearsal_pipeline.report.wording import all_in_words, in_words

WHY = message("stored_sentence", text="It is so.")
ACCEPTED = Acceptance(rule="any", reason="we agreed")
SENSITIVE = Dataset(
    urn="urn:orders",
    tags=(Label(urn="urn:pii", name="PII"), Label(urn="urn:finance", name="Finance")),
    assertions=(Assertion(urn="urn:fresh", last_result="FAILURE"),),
)


def owner(name):
    return Owner(id=name, origin="catalog", principals=(name,))


def table(name, *owners, dataset=None):
    columns = (Column(name="id", type="integer"), Column(name="total", type="numeric"))
    described = Table(schema_name="shop", name=name, columns=columns, row_security=True)
    return ChangedTable(table=described, owners=tuple(map(owner, owners)), dataset=dataset)


def entry(name="shop.orders", change="added", part="column note", column=None):
    return ChangedObject(
        kind="object", type="table", name=name, part=part, change=change, column=column
    )


def hazard(rule, on="shop.orders", accepted=None):
    return Hazard(rule=rule, table=on, reason=WHY, way_out=WHY, accepted=accepted)


def finding(effect, name="query:a", accepted=None):
    return Finding(id=name, effect=effect, reason=WHY, accepted=accepted)


def judged(tables=None, objects=None, policy=None, down="SELECT 1", object_owners=(), **found):
    impact = Impact(script="", **found)
    evidence = Evidence(
        engine=0,
        schema_origin="database",
        postgres_major=16,
        source_major=16,
        tables=[table("orders", "ann", dataset=SENSITIVE)] if tables is None else tables,
        objects=objects or [entry()],
        object_owners=object_owners,
        policy=Policy.model_validate(policy or {}),
        consumers=[Consumer(id=f.id, kind="query", origin="query_file") for f in impact.findings],
    )
    plan = Plan(kind="migration", migration="", validation="", rollback="")
    return Proof(
        request=MigrationRequest(operation="migration", name="m.sql", up="", down=down),
        evidence=evidence,
        impact=impact,
        packet=Packet(decision=decide(evidence, impact, plan), plan=plan, artifacts={}),
        rehearsal=Rehearsal(checks=()),
        rollback=Rollback(checks=()),
    )


def rules(proof):
    return {objection.rule: objection.verdict for objection in proof.objections}


def signed(proof, *names, resolution=None):
    given = (
        Signature(owner=n, principal=n, key_fingerprint=n, armored="", resolution=resolution)
        for n in names
    )
    return replace(proof, signatures=(*proof.signatures, *given))


def test_adding_a_column_has_no_risk_even_on_a_sensitive_table():
    proof = judged(down=None, advice=[Advice(rule="no_down", reason=WHY)])
    assert (proof.state, proof.objections, proof.packet.decision.risk.score) == ("verified", (), 0)
    assert "no proven way back" in in_words(proof.reason)
    assert "down script restores" in in_words(judged().reason)


def test_risk_reads_every_altered_table_and_counts_each_factor_once():
    tables = [table("carts", "ann"), table("orders", "ann", dataset=SENSITIVE)]
    objects = [entry("shop.carts"), entry(change="dropped", part="")]
    risk = judged(tables, objects, hazards=[hazard("destroys_data")]).packet.decision.risk
    assert [factor.name.code for factor in risk.factors] == [
        "risk_destroys_data",
        "risk_personal_data",
        "risk_restricted_access",
        "risk_alters_existing",
        "risk_failing_assertions",
        "risk_money",
    ]
    assert "shop.carts" not in all_in_words(factor.name for factor in risk.factors)


@pytest.mark.parametrize(
    ("found", "expected"),
    [
        ({"refusal": WHY}, {"refused": "blocked"}),
        ({"hazards": [hazard("refused", accepted=ACCEPTED)]}, {"refused": "blocked"}),
        ({"findings": [finding("breaks")]}, {"affected_consumers": "blocked"}),
        ({"findings": [finding("changes")]}, {"affected_consumers": "blocked"}),
        ({"findings": [finding("unknown")]}, {"unknown_consumers": "review_required"}),
        ({"findings": [finding("already_broken")]}, {}),
        ({"hazards": [hazard("no_application")]}, {"no_application": "review_required"}),
        (
            {"unjudged": [UnjudgedStatement(line=2, statement="VACUUM", reason=WHY)]},
            {"unjudged_statements": "review_required"},
        ),
        ({"advice": [Advice(rule="named", reason=WHY)]}, {"named": "review_required"}),
        ({"advice": [Advice(rule="other", reason=WHY)]}, {}),
    ],
)
def test_each_kind_of_finding_has_its_verdict(found, expected):
    proof = judged(policy={"findings": {"review_advice": ["named"]}}, **found)
    assert rules(proof) == expected
    assert proof.state == next(iter(expected.values()), "verified")


def test_accepted_items_are_named_with_their_reason():
    proof = judged(
        hazards=[hazard("stalls_reads", accepted=ACCEPTED)],
        findings=[finding("breaks", accepted=ACCEPTED)],
    )
    assert (proof.state, proof.hazards) == ("verified", proof.impact.hazards)
    assert "`stalls_reads` on shop.orders and query:a because we agreed." in in_words(proof.reason)


def test_many_findings_are_summed_up():
    stalls = [hazard("stalls_reads", f"shop.t{number}") for number in range(40)]
    unknown = [finding("unknown", f"query:q{number}") for number in range(40)]
    reason = in_words(judged(hazards=stalls, findings=unknown).reason)
    assert reason.count("and 37 more") == 2
    assert len(reason) < 200


def test_the_policy_covers_every_table():
    tables = [table("orders", "ann", "bob", dataset=SENSITIVE), table("carts", "cy")]
    assert rules(judged(tables)) == {}
    assert rules(judged([tables[0], table("carts")])) == {"no_owner": "review_required"}
    for policy, rule in [
        ({"tables": {"deny": ["shop.carts"]}}, "table_not_allowed"),
        ({"tables": {"deny": ["vault.*"]}}, "table_not_allowed"),
        ({"evidence": {"require": ["catalog"]}}, "required_evidence"),
        ({"signers": {"low": 2, "medium": 2, "high": 2}}, "too_few_owners"),
    ]:
        assert list(rules(judged(tables, [entry("vault.new", part="")], policy))) == [rule]


def test_an_owner_of_every_table_signs():
    proof = judged([table("orders", "ann"), table("items", "ann", "bob"), table("carts", "cy")])
    assert all_in_words(signed(proof, "ann").waiting_for) == "an owner's signature for shop.carts"
    assert not signed(proof, "bob", "cy").signed
    assert signed(proof, "ann", "cy").signed


def test_with_no_table_the_owners_of_its_objects_sign():
    assert rules(judged([])) == {"no_owner": "review_required"}
    proof = judged([], object_owners=[owner("dba")])
    assert (signed(proof, "ann").signed, signed(proof, "dba").signed) == (False, True)


def test_one_owner_cannot_resolve_the_review_for_another_table():
    tables = [table("orders", "ann"), table("carts", "cy")]
    proof = signed(judged(tables, hazards=[hazard("destroys_data")]), "ann", resolution="Fine.")
    assert signed(proof, "cy").state == "review_required"
    assert signed(proof, "cy", resolution="Backed up.").state == "verified"

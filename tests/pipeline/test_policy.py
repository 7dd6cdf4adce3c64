"""Policy packs, risk, and who has to sign."""

import json
from datetime import datetime, timedelta

import pytest
from support.project import OWNER, PROVE, cli, rules, upsert

from rehearsal_pipeline.audit.verify import verify
from rehearsal_pipeline.model.errors import InvalidInput, Refused
from rehearsal_pipeline.model.policy import Policy
from rehearsal_pipeline.pipeline import submissions
from rehearsal_pipeline.policy.decision import decide
from rehearsal_pipeline.report.wording import in_words
from rehearsal_pipeline.signing import ssh
from rehearsal_pipeline.workspace import stored_change as stored
from rehearsal_pipeline.workspace.settings import Settings, load_policy

HEAD = 'name = "ours"\nversion = "2"\n'


def read(folder, text):
    (folder / "policy.toml").write_bytes(text.encode())
    return load_policy(Settings(root=folder, policy="policy.toml"))


def govern(project, text):
    (project.root / "policy.toml").write_text(HEAD + text)
    project.append("rehearsal.toml", 'policy = "policy.toml"\n')


def hire(project, name, group):
    """Returns the proposals that make a user with a key of the same name."""
    project.append("allowed_signers", f"{name} {ssh.make_key(project.root / name)}\n")
    return [
        upsert(
            f"urn:li:corpuser:{name}", "groupMembership", {"groups": [f"urn:li:corpGroup:{group}"]}
        )
    ]


def test_the_hash_is_of_what_a_pack_says_and_not_of_its_layout(tmp_path):
    plain = read(tmp_path, HEAD + "[risk]\nhigh = 50\n")
    assert (
        read(
            tmp_path,
            '\ufeff# Ours\r\nversion = 2\r\nname = "ours"\r\nrisk = { high = 50, medium = 25 }\r\n',
        ).digest
        == plain.digest
    )
    assert read(tmp_path, HEAD + "[risk]\nhigh = 51\n").digest != plain.digest


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "lacks name and version"),
        (HEAD + "format = 2", "at format"),
        (HEAD + "[signer]\nhigh = 2", "at signer: there is no such key"),
        (HEAD + "[signers]\nmedium = 2", "must not need fewer signers"),
        (HEAD + "[signers]\nlow = 0", "at signers.low"),
        (HEAD + "[signers]\nlasts_hours = 0", "at signers.lasts_hours"),
        (HEAD + "[risk]\nmedium = 80", "not be above high"),
        (HEAD + '[evidence]\nrequire = ["luck"]', "at evidence.require"),
        (HEAD + '[tables]\nallow = "shop.*"', "at tables.allow"),
        (HEAD + "[tables", "not valid TOML"),
    ],
)
def test_a_pack_that_is_wrong_is_refused_with_the_place(tmp_path, text, message):
    with pytest.raises(InvalidInput, match=message):
        read(tmp_path, text)


@pytest.mark.parametrize(
    ("pack", "expected"),
    [
        ({}, {}),
        ({"tables": {"allow": ["SHOP.*"]}}, {}),
        ({"tables": {"allow": ["crm.*"]}}, {"table_not_allowed": "blocked"}),
        ({"tables": {"deny": ["*.orders"]}}, {"table_not_allowed": "blocked"}),
        ({"evidence": {"require": ["source", "catalog", "queries", "lineage", "assertions"]}}, {}),
        ({"evidence": {"require": ["query_log"]}}, {"required_evidence": "review_required"}),
        ({"risk": {"review": 30}}, {"risk_threshold": "review_required"}),
        ({"risk": {"review": 30, "block": 40}}, {"risk_threshold": "blocked"}),
        ({"signers": {"medium": 2, "high": 2}}, {"too_few_owners": "blocked"}),
    ],
)
def test_what_a_pack_objects_to(planned, pack, expected):
    proof, policy = planned.proof, Policy.model_validate(pack)
    decision = decide(
        proof.evidence.model_copy(update={"policy": policy}), proof.impact, proof.packet.plan
    )
    assert (rules(decision), decision.policy.digest) == (expected, policy.digest)


def test_each_factor_cites_evidence_and_missing_evidence_is_never_low_risk(planned):
    proof = planned.proof
    risk, known = proof.packet.decision.risk, proof.evidence.canonical().decode()
    assert len({factor.area for factor in risk.factors}) == 6
    assert risk.score == sum(factor.points for factor in risk.factors)
    for cite in (cite for factor in risk.factors for cite in factor.cites):
        assert cite.rpartition(".")[2] in known
    names = [in_words(factor.name) for factor in risk.factors if factor.area == "money"]
    assert names and all("shop.orders.total" in name for name in names)
    harmless = proof.impact.model_copy(update={"findings": ()})
    assert decide(proof.evidence, harmless, proof.packet.plan).risk.level == "low"
    strict = Policy.model_validate({"evidence": {"require": ["query_log"]}, "risk": {"medium": 60}})
    assert (
        decide(
            proof.evidence.model_copy(update={"policy": strict}), harmless, proof.packet.plan
        ).risk.level
        == "medium"
    )


def test_high_risk_takes_two_people_and_the_owners_downstream(shop):
    govern(shop, "[risk]\nhigh = 30\n[signers]\nhigh = 2\n")
    shop.ingest(
        *hire(shop, "second", "checkout"),
        *hire(shop, "accountant", "finance"),
        *hire(shop, "marketer", "marketing"),
    )
    # One person with a second key, under their other name.
    shop.append("allowed_signers", f"sample.owner {ssh.make_key(shop.root / 'alias')}\n")
    assert shop.plan().packet.decision.risk.level == "high"
    with pytest.raises(Refused, match="not an owner's"):
        shop.sign("marketer")  # nothing of theirs is at risk
    for key in ("owner_key", "alias", "owner_key"):
        proof = shop.sign(key)
    assert [in_words(needed) for needed in proof.waiting_for] == [
        "another owner's signature",
        "an acknowledgement from urn:li:corpGroup:finance",
    ]
    assert shop.sign("second").state == "awaiting_approval"
    with pytest.raises(Refused, match="an acknowledgement from"):
        shop.run("approval")
    assert shop.sign("accountant").state == "approved"
    shop.edit("allowed_signers", "second ", "# second ")
    with pytest.raises(Refused):
        shop.run("approval")
    shop.edit("allowed_signers", "# second ", "second ")
    assert shop.run(*PROVE).state == "verified"
    assert verify(shop.workspace, [shop.change]).faults == []


def test_a_changed_policy_is_drift(planned):
    planned.sign()
    govern(planned, "[signers]\nlasts_hours = 9\n")
    proof = planned.run("approval", "context_diff")
    assert (proof.state, proof.drift[0].field) == ("blocked", "evidence.policy")


def test_an_approval_expires_and_its_signature_cannot_be_handed_in_again(planned, monkeypatch):
    first = planned.sign().signatures[0].armored
    planned.run("approval")

    class Later(datetime):
        @classmethod
        def now(cls, zone):
            return datetime.now(zone) + timedelta(hours=169)

    with monkeypatch.context() as later:
        later.setattr(stored, "datetime", Later)
        later.setattr("rehearsal_pipeline.store.journal.datetime", Later)
        assert (planned.proof.state, "has expired" in in_words(planned.proof.reason)) == (
            "awaiting_approval",
            True,
        )
        with pytest.raises(Refused, match="has expired"):
            planned.run("context_diff")
        planned.workspace.store.add(planned.change, planned.proof.request)  # starting over
        planned.run("evidence", "impact", "packet")
        with pytest.raises(Refused, match="signature is outdated"):
            submissions.add_signature(planned.workspace, planned.change, first)
        assert planned.sign().state == "approved"


def test_a_finished_proof_does_not_expire(verified, monkeypatch):
    monkeypatch.setattr(stored, "timedelta", lambda hours: timedelta(days=-1))
    assert verified.proof.state == "verified"


def test_an_owner_resolves_a_review_and_the_reason_is_signed_into_the_proof(shop):
    govern(shop.keep_one_query(), '[evidence]\nrequire = ["query_log"]\n')
    digest = shop.plan().packet.digest
    shop.sign()
    assert shop.run(*PROVE).state == "review_required"
    with pytest.raises(Refused, match="not over this packet"):
        shop.sign(digest=digest, resolution="A reason that nobody signed")
    done = cli(
        shop.root,
        "approve",
        "--key",
        "owner_key",
        "--yes",
        "--resolve",
        "We read the\n gateway's log.",
        "--json",
    )
    assert json.loads(done.stdout)["state"] == "approved"
    proof = shop.run(*PROVE)
    assert (
        proof.state == "verified"
        and f"{OWNER} resolved its review: We read the gateway's log." in in_words(proof.reason)
    )
    assert (
        "We read the gateway's log."
        in (shop.root / "catalog" / "decisions.rehearsal.json").read_text()
    )
    assert verify(shop.workspace, [shop.change]).faults == []

    forged = proof.approval.signatures[0].model_copy(update={"resolution": "Another reason"})
    shop.workspace.store.add(shop.change, forged)
    assert verify(shop.workspace, [shop.change]).faults
    with pytest.raises(Refused, match="not over this packet"):
        shop.run("approval")


def test_who_may_not_resolve(shop):
    shop.keep_one_query()
    govern(shop, '[evidence]\nrequire = ["query_log"]\n[signers]\ndownstream_from = "low"\n')
    shop.ingest(*hire(shop, "accountant", "finance"))
    shop.plan()
    with pytest.raises(Refused, match="not an owner's"):
        shop.sign("accountant", resolution="Fine by finance")
    shop.edit("policy.toml", "[evidence]", "[evidence]\nresolvable = false")
    shop.plan()
    with pytest.raises(Refused, match="lets nobody resolve"):
        shop.sign(resolution="Trust me")


def test_there_is_nothing_to_resolve_in_a_clean_packet_and_no_way_past_a_block(planned):
    with pytest.raises(Refused, match="nothing to resolve"):
        planned.sign(resolution="Just in case")
    govern(planned, '[tables]\ndeny = ["shop.orders"]\n')
    planned.plan()
    with pytest.raises(Refused, match="allows no change"):
        planned.sign(resolution="Just this once")

import json
import shutil

import pytest
from support.project import cli, rename, saying

from rehearsal_pipeline.audit.replay import replay
from rehearsal_pipeline.audit.verify import verify
from rehearsal_pipeline.model.base import parents
from rehearsal_pipeline.model.errors import EnvironmentFailure, Refused, Tampered
from rehearsal_pipeline.model.records.results import Check, Rollback


def faults(project):
    return verify(project.workspace, [project.change]).faults


def test_one_changed_byte_in_any_stored_file_is_found(verified):
    home = verified.workspace.home
    files = [
        p for part in ("store", "rows", "out") for p in (home / part).rglob("*") if p.is_file()
    ]
    assert len(files) > 35
    assert faults(verified) == []
    for path in files:
        original = path.read_bytes()
        for position in (len(original) // 2, len(original) - 1):
            changed = bytearray(original)
            changed[position] ^= 1
            path.write_bytes(changed)
            assert faults(verified), path
        path.write_bytes(original)


@pytest.mark.parametrize(
    "lost", ["objects/*-rollback.sql", "objects/*-snapshot.json", "changes/*/*-impact.json"]
)
def test_a_missing_file_is_found(verified, lost):
    next((verified.workspace.home / "store").glob(lost)).unlink()
    done = cli(verified.root, "verify")
    assert (done.returncode, "error:" in done.stderr) == (1, True)


def test_a_packet_without_its_notes_is_refused(planned):
    planned.workspace.store.add(planned.change, planned.proof.packet)
    with pytest.raises(Tampered, match="lacks its notes.json"):
        planned.stored.proof()


def test_verify_checks_whose_key_signed(verified):
    verified.edit("allowed_signers", "sample.owner@", "someone.else@")
    assert "not an owner's" in faults(verified)[0]


def test_rows_are_kept_apart_from_the_proofs(verified):
    def holding(part):
        files = (path for path in (verified.workspace.home / part).rglob("*") if path.is_file())
        return [path for path in files if "Sample Street" in path.read_text()]

    assert (len(holding("rows")), holding("store"), holding("out")) == (1, [], [])
    assert "Sample Street" not in (verified.root / "catalog/decisions.rehearsal.json").read_text()


def test_replay_needs_neither_source_nor_catalog_and_can_differ(verified):
    for name in ("catalog", "queries"):
        shutil.rmtree(verified.root / name)
    (verified.root / "schema.sql").unlink()
    assert replay(verified.workspace, verified.change).matches
    claimed = Check(name="rows_kept", outcome="passed", text=saying("Never run."))
    forged = Rollback(parents=parents(verified.proof.rehearsal), checks=(claimed,))
    verified.workspace.store.add(verified.change, forged)
    assert not replay(verified.workspace, verified.change).matches


def test_a_replay_that_needs_withheld_rows_says_so(shop):
    shop.append("rows.sql", "CREATE TABLE shop.picks AS SELECT 1 AS id;")
    shop.append(
        "rows.sql",
        "CREATE VIEW shop.v AS SELECT total FROM shop.orders JOIN shop.picks USING (id);",
    )
    shop.plan()
    shutil.rmtree(shop.workspace.home / "rows")
    with pytest.raises(Refused, match="needs rows"):
        replay(shop.workspace, shop.change)


def test_a_record_is_canonical_json_that_names_its_format_and_parents(planned):
    packet = planned.proof.packet
    stored = json.loads(planned.workspace.store.objects.get(packet.digest, "packet.json"))
    assert stored["format"] == 2
    assert stored["parents"]["request"] == rename().digest
    assert list(stored) == sorted(stored)


def test_a_record_from_a_later_format_asks_for_an_upgrade(planned):
    planned.workspace.store.add(planned.change, rename().stored_as(b'{"format":99}'))
    with pytest.raises(EnvironmentFailure, match="later Rehearsal"):
        planned.run("request")

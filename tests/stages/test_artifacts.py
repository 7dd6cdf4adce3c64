"""Each check of the artifacts, with a script or an edit that fails it, and `--out`."""

from dataclasses import replace

import pytest
from support.project import ORDERS, check_packet, contract_of, rename, request

from rehearsal_pipeline.model.errors import InvalidInput, Refused
from rehearsal_pipeline.model.message import message
from rehearsal_pipeline.model.proof import Proof
from rehearsal_pipeline.model.records.evidence import Consumer
from rehearsal_pipeline.model.records.impact import Finding
from rehearsal_pipeline.model.records.packet import ARTIFACTS
from rehearsal_pipeline.model.records.plan import FileEdit, Patch
from rehearsal_pipeline.report import diffs
from rehearsal_pipeline.report.documents import all_artifacts
from rehearsal_pipeline.report.wording import in_words
from rehearsal_pipeline.stages.packet import compile as packet_stage
from rehearsal_pipeline.stages.packet.checks import artifact_checks, manifest_check
from rehearsal_pipeline.stages.packet.compile import compile_packet, signed_artifacts
from rehearsal_pipeline.workspace.out_folder import clear_exports, export

SCHEMA = f"""{ORDERS}
    CREATE TABLE shop.rates (percent int);
    CREATE VIEW shop.notes AS SELECT note, percent FROM shop.orders, shop.rates;
    CREATE FUNCTION shop.largest() RETURNS int LANGUAGE plpgsql AS $$
        BEGIN RETURN (SELECT max(total) FROM shop.orders); END $$;
"""
QUERIES = {"größe 1": "\\set x 1\r\nSELECT total FROM shop.orders, shop.rates WHERE id = :id"}
EXPORTED = sorted([*ARTIFACTS, "report.html"])


def planned_in(folder, schema, change, queries=None):
    planned = check_packet(folder, schema, queries, change)
    proof = Proof(change, evidence=planned.evidence, impact=planned.impact)
    return replace(proof, packet=planned.packet, artifacts=planned.artifacts)


def compiled(proof, plan):
    packet = compile_packet(proof.request, proof.evidence, proof.impact, plan)
    return replace(proof, packet=packet, artifacts=signed_artifacts(proof.evidence, plan))


def failed(checks):
    return {check.name: in_words(check.text) for check in checks if check.outcome != "passed"}


def faults(proof, name="migration.sql", old="", new=""):
    """With `old` replaced in an artifact, or else with `new` appended."""
    text = proof.artifacts[name]
    assert old in text
    artifacts = proof.artifacts | {name: text.replace(old, new) if old else text + new}
    return failed(artifact_checks(proof.request, proof.evidence, proof.packet.plan, artifacts))


def faults_of_plan(proof, **fields):
    return failed(compiled(proof, proof.packet.plan.model_copy(update=fields)).packet.checks)


def faults_of_edits(proof, name, old, new):
    """With `old` replaced in the plan's edits that make up a patch."""
    plan = proof.packet.plan
    assert old in proof.artifacts[name]
    if name == "dbt.patch":
        files = {path: text.replace(old, new) for path, text in plan.dbt_files.items()}
        return faults_of_plan(proof, dbt_files=files)
    patches = tuple(
        patch.model_copy(update={"view_sql": (patch.view_sql or "").replace(old, new)})
        for patch in plan.patches
    )
    return faults_of_plan(proof, patches=patches)


def faults_of_new_file(proof, name, path, text="select 1 as one\n"):
    """With one more file in a patch."""
    plan = proof.packet.plan
    if name == "dbt.patch":
        return faults_of_plan(proof, dbt_files=plan.dbt_files | {path: text})
    more = Patch(id=plan.patches[0].id, edits=(FileEdit(path=path, after=text),))
    return faults_of_plan(proof, patches=(*plan.patches, more))


@pytest.fixture(scope="module")
def renamed(tmp_path_factory):
    return planned_in(tmp_path_factory.mktemp("renamed"), SCHEMA, rename(), QUERIES)


@pytest.fixture(scope="module")
def dropped(tmp_path_factory):
    change = request("drop_column", column="note")
    return planned_in(tmp_path_factory.mktemp("dropped"), SCHEMA, change)


def test_a_sound_packet_passes(renamed):
    assert "shop.largest" in renamed.artifacts["consumers.patch"]
    assert "grand_total AS total FROM shop.orders_compat" in renamed.artifacts["consumers.patch"]
    assert [check.outcome for check in renamed.packet.checks] == ["passed"] * 7


@pytest.mark.parametrize("strategy", ["view", "dual_write"])
def test_hostile_names_raise_no_alarm(tmp_path, strategy):
    table, old = "../{{ t }}'; --", '{% x "$rehearsal$\\\n#}'
    quoted = old.replace('"', '""')
    schema = f'CREATE TABLE "{table}" ("{quoted}" int UNIQUE, "A" int, a int, "*" int, "null" int)'
    change = rename("t", old, "é" * 40).model_copy(update={"table": table, "strategy": strategy})
    proof = planned_in(tmp_path, schema, change, {'a"b..\\c': f'SELECT "{quoted}" FROM "{table}"'})
    assert proof.artifacts["consumers.patch"].startswith("---")
    assert faults(proof) == {}


@pytest.mark.parametrize(
    "path",
    [
        "/etc/cron.d/x",
        "models/../../x.sql",
        "models\\..\\..\\x.sql",
        "C:\\x.sql",
        "sub/.GIT/hooks/pre-commit",
        "rehearsal/functions/./shop.largest.sql",  # which another edit writes
    ],
)
@pytest.mark.parametrize("name", ["consumers.patch", "dbt.patch"])
def test_an_edit_that_is_not_confined(renamed, name, path):
    assert "paths_confined" in faults_of_new_file(renamed, name, path)


@pytest.mark.parametrize("name", ["consumers.patch", "dbt.patch"])
def test_a_patch_that_is_not_exactly_the_plans_edits(renamed, name):
    link = "diff --git a/x b/x\nnew file mode 120000\n" + diffs.diff("x", None, "/etc\n")
    for found in (faults(renamed, name, new=link), faults(renamed, name, "grand_total", "other")):
        assert list(found) == ["paths_confined"]
        assert name in found["paths_confined"]


def test_an_older_engine_may_have_laid_out_its_patches_otherwise(renamed):
    older = replace(renamed, evidence=renamed.evidence.model_copy(update={"engine": 1}))
    assert faults(older, "consumers.patch", new="# The end.\n") == {}


@pytest.mark.parametrize(
    ("check", "name", "old", "new"),
    [
        ("artifacts_parse", "migration.sql", "COMMIT", "COMIT"),
        ("artifacts_parse", "migration.sql", "", "\\i other.sql"),
        ("artifacts_parse", "validate.sql", "SELECT FROM pg_class c", "SELECT FROM FROM c"),
        ("artifacts_parse", "validate.sql", "END IF;", ""),
        ("artifacts_parse", "rollback.sql", "COMMIT", "COMMIT ("),
        ("request_matches_evidence", "migration.sql", '"total" AS', '"id" AS'),
        ("request_matches_evidence", "migration.sql", 'CREATE VIEW "shop".', "CREATE VIEW "),
        ("outputs_explicit", "migration.sql", '"note",', '"note", *,'),
        ("outputs_explicit", "migration.sql", '"note",', '"note", 1 + 1,'),
        ("outputs_explicit", "migration.sql", '"note",', '"note", note,'),
        ("relations_known", "migration.sql", 'FROM "shop"."orders"', 'FROM "old"."orders"'),
        ("relations_known", "validate.sql", "FROM pg_attribute", "FROM shop.rates"),
        ("old_outputs_kept", "migration.sql", '"note",', ""),
        ("old_outputs_kept", "migration.sql", '"note",', '"status" AS "note",'),
        ("old_outputs_kept", "migration.sql", "", "ALTER TABLE shop.orders RENAME total TO t;"),
        ("rollback_reverses", "rollback.sql", "DROP VIEW", "-- DROP VIEW"),
        ("rollback_reverses", "rollback.sql", "RESTRICT", "CASCADE"),
        ("rollback_reverses", "rollback.sql", "", "DROP VIEW shop.notes;"),
    ],
)
def test_a_wrong_script_fails_its_check(renamed, check, name, old, new):
    assert check in faults(renamed, name, old, new)


@pytest.mark.parametrize(
    ("check", "name", "old", "new"),
    [
        ("artifacts_parse", "consumers.patch", "AS total FROM", "AS total FROM FROM"),
        ("artifacts_parse", "consumers.patch", "max(grand_total)", "max(grand_total,)"),
        ("outputs_explicit", "dbt.patch", '    "note",', '    "note", "note",'),
        ("outputs_explicit", "dbt.patch", "name: note", "name: other"),
        ("relations_known", "consumers.patch", "orders_compat", "secrets"),
        ("relations_known", "dbt.patch", "identifier: orders_compat", "identifier: secrets"),
        ("relations_known", "dbt.patch", "'compat')", "'secrets')"),
        ("old_outputs_kept", "dbt.patch", '    "total",', ""),
    ],
)
def test_a_wrong_edit_fails_its_check(renamed, check, name, old, new):
    assert check in faults_of_edits(renamed, name, old, new)


@pytest.mark.parametrize(
    ("check", "path", "text"),
    [
        ("artifacts_parse", "a.yml", "a: [b\n"),
        ("artifacts_parse", "a.sql", "select {{ a(\n"),
        ("artifacts_parse", "a.sql", "select a,, b\n"),
        ("relations_known", "a.sql", "table {{ ref('secrets') }}"),
        ("relations_known", "a.sql", "select 1 from secrets"),
    ],
)
def test_a_wrong_dbt_file_fails_its_check(renamed, check, path, text):
    assert list(faults_of_new_file(renamed, "dbt.patch", path, text)) == [check]


@pytest.mark.parametrize(
    ("other", "fault"),
    [
        (rename(column="note"), "names shop.orders.note"),
        (rename(to="sum"), "the name sum"),
        (request("drop_column"), "another request"),
    ],
)
def test_evidence_for_another_request(renamed, other, fault):
    assert fault in faults(replace(renamed, request=other))["request_matches_evidence"]


def test_a_manifest_that_lacks_an_artifact(renamed):
    six = {name: text for name, text in renamed.artifacts.items() if name != "dbt.patch"}
    listed = {name: renamed.packet.artifacts[name] for name in six}
    packet = renamed.packet.model_copy(update={"artifacts": listed})
    assert manifest_check(renamed.packet, renamed.artifacts).outcome == "passed"
    assert "dbt.patch" in in_words(manifest_check(packet, six).text)


def test_a_drop_may_lose_only_its_column_and_has_to_restore_its_comment(dropped):
    assert faults(dropped) == {}
    assert "lacks status" in faults(dropped, "migration.sql", '"status",', "")["old_outputs_kept"]
    found = faults(dropped, "rollback.sql", "COMMENT ON", "-- COMMENT ON")
    assert "leaves the comment" in found["rollback_reverses"]


def test_dual_write_is_undone_from_the_last_step_to_the_first(tmp_path):
    change = request("rename_column", to="amount", strategy="dual_write")
    proof = planned_in(tmp_path, ORDERS, change)
    [drop] = (line for line in proof.artifacts["rollback.sql"].split("\n") if "DROP COLUMN" in line)
    early = drop + "\n" + proof.artifacts["rollback.sql"].replace(drop, "")
    found = faults(proof, "rollback.sql", proof.artifacts["rollback.sql"], early)
    assert list(found) == ["rollback_reverses"]
    assert "amount before the trigger" in found["rollback_reverses"]


def test_a_contract_brings_the_column_back_before_its_views(tmp_path, dropped):
    proof = planned_in(tmp_path, SCHEMA + dropped.artifacts["migration.sql"], contract_of(dropped))
    assert faults(proof) == {}
    for old, new, fault in [
        ('ADD COLUMN "note"', "ADD COLUMN other", "does not bring back"),
        ("BEGIN;", "BEGIN; CREATE VIEW shop.notes AS SELECT 1;", "shop.notes before the column"),
    ]:
        assert fault in faults(proof, "rollback.sql", old, new)["rollback_reverses"]
    assert faults(proof, "rollback.sql", new="ALTER INDEX a ATTACH PARTITION b;") == {}
    more = "ALTER TABLE shop.orders DROP status; SELECT FROM secrets;"
    assert list(faults(proof, "migration.sql", new=more)) == ["relations_known", "old_outputs_kept"]


def test_an_invariant_may_read_a_view_that_the_evidence_lacks(tmp_path):
    schema = f"""{SCHEMA}
        CREATE TABLE shop.keys (note text, status text);
        CREATE TABLE shop.far (n int);
        CREATE VIEW shop.near AS SELECT n FROM shop.far;
    """
    fields = {
        "mapping": "shop.keys",
        "invariants": {"n": "TABLE shop.near UNION SELECT id FROM shop.orders"},
    }
    change = request("replace_column", column="note", to="status", **fields)
    proof = planned_in(tmp_path, schema, change)
    assert faults(proof) == {}
    assert "relations_known" in faults_of_edits(proof, "dbt.patch", ": orders_compat", ": secrets")


MODEL = """{% set kinds = [] %}{% do kinds.append(1) %}
select total, * exclude (note) from {{ source('app', 'orders') }} join {{ ref('rates') }} using (id)
"""


@pytest.mark.parametrize(
    ("after", "failing"),
    [
        (MODEL.replace("total", "grand_total as total"), []),
        (f"{{% snapshot s %}}{MODEL}{{% endsnapshot %}}", []),
        (MODEL.replace("source('app', 'orders')", "ref('added')"), []),
        (MODEL + "{% if is_incremental() %}", ["artifacts_parse"]),
        (MODEL.replace("rates", "secrets"), ["relations_known"]),
    ],
)
def test_the_edits_of_a_dbt_project_in_another_dialect(renamed, after, failing):
    edits = (
        FileEdit(path="models/m.sql", before=MODEL, after=after),
        FileEdit(path="models/m.yml", before="version: 2\n", after="version: 2\nmodels: []\n"),
        FileEdit(path="models/added.sql", after="select * exclude (note) from shop.orders\n"),
    )
    node = Consumer(id="dbt:m", kind="model", origin="dbt", path="models/m.sql", dialect="duckdb")
    finding = Finding(id=node.id, effect="breaks", reason=message("no_application"))
    plan = renamed.packet.plan.model_copy(update={"patches": (Patch(id=node.id, edits=edits),)})
    evidence = renamed.evidence.model_copy(update={"consumers": (node,)})
    impact = renamed.impact.model_copy(update={"findings": (finding,)})
    proof = compiled(replace(renamed, evidence=evidence, impact=impact), plan)
    assert [check.name for check in proof.packet.checks if check.outcome != "passed"] == failing


def test_a_faulty_packet_cannot_be_signed(shop, monkeypatch):
    def with_a_stray_file(request, evidence, impact, plan):
        files = plan.dbt_files | {"../x.sql": "select 1 as one\n"}
        return compile_packet(
            request, evidence, impact, plan.model_copy(update={"dbt_files": files})
        )

    monkeypatch.setattr(packet_stage, "compile_packet", with_a_stray_file)
    proof = shop.plan()
    assert proof.state == "blocked"
    assert "not confined" in all_artifacts(proof)["decision.md"]
    with pytest.raises(Refused, match="not confined"):
        shop.sign()


def listing(folder):
    return {p.relative_to(folder).as_posix(): p.read_text() for p in folder.rglob("*.*")}


def test_an_export_replaces_ours_and_keeps_theirs(tmp_path, renamed, dropped):
    for folder in (tmp_path, tmp_path / "1", tmp_path / "02-orders", tmp_path / "kept"):
        export(renamed, folder)
    (tmp_path / "notes.md").write_text("mine")
    (tmp_path / "1" / "rollback.sql").write_text("edited")
    export(dropped, tmp_path)
    found = listing(tmp_path)
    assert found.keys() == {*EXPORTED, "notes.md", "1/rollback.sql"} | {
        f"kept/{n}" for n in EXPORTED
    }
    assert found["rollback.sql"] == dropped.artifacts["rollback.sql"]
    assert not (tmp_path / "02-orders").exists()
    clear_exports(tmp_path)
    assert sorted(p.name for p in tmp_path.iterdir()) == ["1", "kept", "notes.md"]


@pytest.mark.parametrize("name", ["rollback.sql", "report.html"])
@pytest.mark.parametrize("was_ours", [False, True])
def test_an_export_destroys_no_file_of_the_same_name(tmp_path, renamed, dropped, name, was_ours):
    if was_ours:
        export(renamed, tmp_path)
    with (tmp_path / name).open("a") as file:
        file.write("<!-- mine -->")
    before = listing(tmp_path)
    with pytest.raises(InvalidInput, match=f"{name} was not written by Rehearsal"):
        export(dropped, tmp_path)
    assert listing(tmp_path) == before


def test_an_export_follows_no_link(tmp_path, renamed):
    out, elsewhere = tmp_path / "out", tmp_path / "elsewhere"
    export(renamed, elsewhere)
    before = listing(elsewhere)
    out.mkdir()
    (out / "1").symlink_to(elsewhere)
    (out / "migration.sql").symlink_to(elsewhere / "new.sql")
    for folder in (out, out / "1"):
        with pytest.raises(InvalidInput, match="symbolic link"):
            export(renamed, folder)
    clear_exports(out)
    assert listing(elsewhere) == before

"""The verdict rests on the part of a migration that its tool runs."""

from support.project import effects, rename
from support.sections import DBMATE, DOWN, TABLE, TERN, UP, sources

from rehearsal_pipeline.pipeline.check import check_change, preview
from rehearsal_pipeline.report.wording import in_words


def test_the_verdict_follows_what_ran(tmp_path):
    change = rename("public.parcel", "label", "title")
    files = {"schema.sql": TABLE, "1_labels.sql": f"{UP};\n{TERN}\n{DOWN};"}
    assert effects(preview(change, None, sources(tmp_path, files))) == {
        "function:public.labels": "breaks"
    }
    as_unknown = preview(
        change, None, sources(tmp_path, {"schema.sql": TABLE, "1_a.up.sql": DBMATE})
    )
    assert as_unknown.state == "review_required"
    assert any("down section of dbmate" in in_words(gap.text) for gap in as_unknown.evidence.gaps)


def test_flyway_s_file_is_judged_whole(tmp_path):
    text = "-- migrate:up\nALTER TABLE parcel RENAME label TO title;\n"
    text += "-- migrate:down\nDROP TABLE parcel;"
    (tmp_path / "count.sql").write_text("SELECT count(*) FROM parcel")
    settings = sources(tmp_path, {"schema.sql": TABLE})
    settings = settings.model_copy(update={"queries": ("count.sql",)})
    found = {}
    for name in ("1_rename.sql", "V1__rename.sql"):
        (tmp_path / name).write_text(text)
        proof = check_change(str(tmp_path / name), settings)
        found[name] = (effects(proof).get("query:count"), {hazard.rule for hazard in proof.hazards})
    assert found == {
        "1_rename.sql": ("unaffected", {"down_differs"}),
        "V1__rename.sql": ("breaks", {"destroys_data"}),
    }

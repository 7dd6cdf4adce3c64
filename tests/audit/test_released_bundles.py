"""Bundles that the release exported, one of each kind of change, with the JSON that it showed."""

import json

import pytest
from support.project import DATA

from rehearsal_pipeline.audit.bundle_import import _opened, verify_bundle
from rehearsal_pipeline.report.page import render_page
from rehearsal_pipeline.report.summary import summary

BUNDLES = sorted((DATA / "stores").glob("bundles-*/*.bundle"))


def within(shown, released):
    """What is shown today, without the fields that were added since."""
    if isinstance(released, dict) and isinstance(shown, dict):
        return {name: within(shown[name], released[name]) for name in released}
    if isinstance(released, list) and len(released) == len(shown):
        return [within(*pair) for pair in zip(shown, released, strict=True)]
    return shown


@pytest.mark.parametrize("bundle", BUNDLES, ids=lambda bundle: bundle.stem)
def test_it_verifies_and_shows_what_the_release_showed(bundle, on_the_day_of):
    released = json.loads(bundle.with_suffix(".json").read_text("utf-8"))
    with _opened(bundle, None) as stored:
        on_the_day_of(stored.store)
        proof = stored.proof()
        assert within(json.loads(json.dumps(summary(proof))), released) == released
        assert proof.request.title in render_page(proof)
    assert verify_bundle(bundle)[0].faults == []

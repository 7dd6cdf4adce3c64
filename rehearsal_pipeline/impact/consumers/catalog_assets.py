"""Judge catalog assets, which cannot be run, by what builds and feeds them."""

from collections.abc import Iterable

from rehearsal_pipeline.model.records.evidence import Consumer
from rehearsal_pipeline.model.records.impact import AFFECTED, NOT_SAFE, Finding, severity


def judge_assets(
    assets: Iterable[Consumer], judged: Iterable[Finding], table: str
) -> list[Finding]:
    """`table` is the dataset under change, as it appears in `fed_by`."""
    found = {finding.id: finding for finding in judged}
    ordered = sorted(assets, key=lambda asset: (asset.hops or 0, asset.id))
    names = {asset.id: asset.name for asset in ordered}
    changed = True
    while changed:  # lineage may have cycles; effects only ever get worse
        changed = False
        for asset in ordered:
            finding = _judge(asset, found, names, table)
            if asset.id not in found or severity(finding.effect) > severity(found[asset.id].effect):
                found[asset.id], changed = finding, True
    return [found[asset.id] for asset in ordered]


def _judge(
    asset: Consumer, found: dict[str, Finding], names: dict[str, str], table: str
) -> Finding:
    builders = [found[query] for query in asset.built_by if query in found]
    worst = max(builders, key=lambda finding: severity(finding.effect), default=None)
    if worst and worst.effect in AFFECTED:
        reason = f"It is built by {worst.id}, which {str(worst.reason.params['text'])[3:]}"
        return Finding(id=asset.id, effect=worst.effect, reason=reason)
    if worst and worst.effect != "unaffected":
        reason = f"It is built by {worst.id}, which could not be judged."
        return Finding(id=asset.id, effect="unknown", reason=reason)
    if table in asset.fed_by and not worst:
        what = "the column" if asset.precision == "column" else "the table, without naming columns"
        reason = f"The catalog says that it reads {what}, and has no SQL to run."
        return Finding(id=asset.id, effect="unknown", reason=reason)
    # Clean queries clear it only if they account for every link that the catalog declares.
    unseen_use = table in asset.by_column and not any(builder.uses for builder in builders)
    if asset.partly_built or unseen_use:
        reason = "The catalog says that it reads the table in a way that no recorded query shows."
        return Finding(id=asset.id, effect="unknown", reason=reason)
    for feeder in (found[name] for name in asset.fed_by if name in found):
        if feeder.effect in NOT_SAFE:
            fate = "may be affected" if feeder.effect == "unknown" else feeder.effect
            reason = f"It is fed by {names.get(feeder.id) or feeder.id}, which {fate}."
            return Finding(id=asset.id, effect="unknown", reason=reason)
    reason = "Everything that builds or feeds it is unaffected."
    return Finding(id=asset.id, effect="unaffected", reason=reason)

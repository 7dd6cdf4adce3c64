"""Judge catalog assets, which cannot be run, by what builds and feeds them."""

from collections.abc import Iterable, Set

from rehearsal_pipeline.model.message import Message, message
from rehearsal_pipeline.model.records.evidence import Consumer
from rehearsal_pipeline.model.records.impact import AFFECTED, NOT_SAFE, Effect, Finding, severity


def judge_assets(
    assets: Iterable[Consumer], judged: Iterable[Finding], tables: Set[str]
) -> list[Finding]:
    """`tables` are the datasets under change, as they appear in `fed_by`."""
    findings = {finding.id: finding for finding in judged}
    ordered = sorted(assets, key=lambda asset: (asset.hops or 0, asset.id))
    names = {asset.id: asset.name for asset in ordered}
    changed = True
    while changed:  # lineage may have cycles; effects only ever get worse
        changed = False
        for asset in ordered:
            effect, reason = _judge(asset, findings, names, tables)
            earlier = findings.get(asset.id)
            if earlier is None or severity(effect) > severity(earlier.effect):
                findings[asset.id] = Finding(id=asset.id, effect=effect, reason=reason)
                changed = True
    return [findings[asset.id] for asset in ordered]


def _judge(
    asset: Consumer, findings: dict[str, Finding], names: dict[str, str], tables: Set[str]
) -> tuple[Effect, Message]:
    builders = [findings[query] for query in asset.built_by if query in findings]
    worst = max(builders, key=lambda finding: severity(finding.effect), default=None)
    if worst and worst.effect != "unaffected":
        effect = worst.effect if worst.effect in AFFECTED else "unknown"
        return effect, message(
            "asset_built_by", kind=asset.kind, query=worst.id, reason=worst.reason
        )
    if not (tables.isdisjoint(asset.fed_by) or builders):
        by_column = asset.precision == "column"
        return "unknown", message("asset_has_no_sql", kind=asset.kind, by_column=by_column)
    # Clean queries clear it only if they account for every link that the catalog declares.
    unseen_use = not (tables.isdisjoint(asset.by_column) or any(b.uses for b in builders))
    if asset.partly_built or unseen_use:
        return "unknown", message("asset_has_unseen_use", kind=asset.kind)
    for feeder in (findings[name] for name in asset.fed_by if name in findings):
        if feeder.effect in NOT_SAFE:
            name = names.get(feeder.id) or feeder.id
            return "unknown", message(
                "asset_fed_by", kind=asset.kind, feeder=name, effect=feeder.effect
            )
    return "unaffected", message("asset_unaffected", kind=asset.kind)

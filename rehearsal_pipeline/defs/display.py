"""Bring what Dagster shows into line with the store, which moves on between Dagster's runs."""

import json
import math
import time
from collections.abc import Sequence
from typing import Literal

import dagster as dg

from rehearsal_pipeline.defs.assets import all_changes, changes
from rehearsal_pipeline.defs.colours import Partitions
from rehearsal_pipeline.defs.standing import CHECKS, FOUND, Standing, of_all
from rehearsal_pipeline.model.base import digest_of
from rehearsal_pipeline.model.errors import EnvironmentFailure, RehearsalError
from rehearsal_pipeline.monitor.overview import ChangeStatus, glance_at, latest_first, overview
from rehearsal_pipeline.report.stages import STAGES, objections_to
from rehearsal_pipeline.workspace.stored_change import StoredChange
from rehearsal_pipeline.workspace.workspace import Workspace

Colour = Literal["green", "red", "grey", "running"]
Colours = dict[str, Colour]  # by stage

PATIENCE_SECONDS = 30  # a sensor's tick is ended after 60
LISTED_PER_SECOND = 50  # a long list is written less often
_COLOURS: dict[str, Colour] = {"MATERIALIZED": "green", "FAILED": "red", "IN_PROGRESS": "running"}
# Other programs may deploy on a materialization of these, so they get one only when they hold.
_SIGNALS = ("write_back", "receipt")
_DATA_VERSION = "dagster/data_version"
_MEMO = "rehearsal/shown/"  # in Dagster's own storage, so that a new instance starts with none


def show_all(instance: dg.DagsterInstance, workspace: Workspace) -> int:
    """Returns how many changes were brought up to date. The next call takes any that are left."""
    statuses = latest_first(overview(workspace))
    _show_list(instance, workspace, statuses)
    return _show(instance, workspace, statuses, time.monotonic() + PATIENCE_SECONDS)


def show_change(instance: dg.DagsterInstance, workspace: Workspace, change: str) -> None:
    _show(instance, workspace, [glance_at(workspace, change)], math.inf)


def _show_list(
    instance: dg.DagsterInstance, workspace: Workspace, statuses: list[ChangeStatus]
) -> None:
    rows = [
        (s.change, s.standing, s.reason and s.reason.content(), s.damage or s.trouble)
        for s in statuses
    ]
    memo = digest_of(json.dumps([workspace.settings.review_url, sorted(rows)]).encode())
    latest = instance.get_latest_materialization_event(all_changes.key)
    if latest and latest.asset_materialization:
        is_same = (latest.asset_materialization.tags or {}).get(_DATA_VERSION) == memo
        if is_same or time.time() < latest.timestamp + len(rows) // LISTED_PER_SECOND:
            return
    shown = of_all(statuses, workspace.settings)
    event = dg.AssetMaterialization(all_changes.key, metadata=shown, tags={_DATA_VERSION: memo})
    instance.report_runless_asset_event(event)


def _show(
    instance: dg.DagsterInstance, workspace: Workspace, statuses: list[ChangeStatus], until: float
) -> int:
    names = [status.change for status in statuses if status.state != "unread"]
    if unlisted := sorted(set(names) - set(instance.get_dynamic_partitions("change"))):
        instance.add_dynamic_partitions("change", unlisted)
    found, storage = _colours(instance, names), instance.daemon_cursor_storage
    memos = storage.get_cursor_values({_MEMO + name for name in names})

    def memo_of(status: ChangeStatus, shown: Colours) -> str:
        facts = (status.version, status.state, status.damage, workspace.settings.review_url, shown)
        return digest_of(json.dumps(facts).encode())

    done = 0
    for status in (status for status in statuses if status.change in found):
        change, now = status.change, found[status.change]
        if memos.get(_MEMO + change) == memo_of(status, now) or time.monotonic() > until:
            continue
        partitions = Partitions(instance, change)
        try:
            standing = Standing(StoredChange(workspace, change).proof(), workspace.settings)
        except EnvironmentFailure:  # the store may answer next time
            continue
        except (RehearsalError, OSError, LookupError, ValueError) as error:
            now = _show_damage(partitions, now, status.damage or str(error))
        else:
            now = _show_stages(instance, partitions, now, standing)
        storage.set_cursor_values({_MEMO + change: memo_of(status, now)})
        done += 1
    return done


def _colours(instance: dg.DagsterInstance, names: Sequence[str]) -> dict[str, Colours]:
    found: dict[str, Colours] = {name: {} for name in names}
    for stage in STAGES:
        statuses = instance.get_status_by_partition(dg.AssetKey(stage), names, changes) or {}
        for name in names:
            status = statuses.get(name)
            found[name][stage] = _COLOURS[status.value] if status else "grey"
    return found


def _show_damage(partitions: Partitions, now: Colours, why: str) -> Colours:
    shown = dict.fromkeys(("this stage", "reason"), why) | {"state": "damaged"}
    shown["next"] = "Run `rehearsal verify`, and restore the store from a copy."
    if green := [stage for stage in STAGES if now[stage] == "green"]:
        partitions.turn_red(green, why)
    reached = [stage for stage in STAGES if now[stage] != "grey"]
    for stage in reached:
        partitions.observe(stage, shown)
    partitions.report_checks(
        [
            dg.AssetCheckResult(asset_key=s, check_name=check, passed=False, metadata={FOUND: why})
            for s, check in CHECKS.items()
            if s in reached
        ]
    )
    return now | dict.fromkeys(green, "red")


def _show_stages(
    instance: dg.DagsterInstance, partitions: Partitions, now: Colours, standing: Standing
) -> Colours:
    """A stage that a run is working on is left to that run."""
    stages = [stage for stage in STAGES if now[stage] != "running"]
    versions = {stage: _version_shown(partitions, stage) for stage in stages}
    wanted = {stage: _colour_of(stage, standing, versions[stage]) for stage in stages}
    if red := [stage for stage in stages if wanted[stage] == "red" != now[stage]]:
        why = standing.of("request")
        partitions.turn_red(red, f"{why['state']}: {why['reason']}")
    if grey := [stage for stage in stages if wanted[stage] == "grey" != now[stage]]:
        partitions.turn_grey(grey)
    for stage in stages:
        record = standing.records.get(stage)
        is_new = record is not None and record.digest != versions[stage]
        if wanted[stage] == "green" and (is_new or now[stage] != "green"):
            instance.report_runless_asset_event(_materialization(stage, standing))
        elif wanted[stage] == "red" and is_new and stage not in _SIGNALS:
            partitions.keep_red(_materialization(stage, standing))
        if wanted[stage] != "grey" or record:
            partitions.observe(stage, standing.of(stage))
    judged = (s for s in stages if wanted[s] != "grey" or any(objections_to(s, standing.proof)))
    partitions.report_checks([standing.check_of(stage) for stage in judged if stage in CHECKS])
    return now | wanted


def _colour_of(stage: str, standing: Standing, version_shown: str | None) -> Colour:
    status = standing.stages[stage]
    if status.holds:
        return "green"
    has_been_green = version_shown is not None
    return "red" if has_been_green or status.mark in ("stopped", "outdated") else "grey"


def _version_shown(partitions: Partitions, stage: str) -> str | None:
    latest = partitions.latest(dg.AssetKey(stage))
    if not (latest and latest.asset_materialization):
        return None
    return (latest.asset_materialization.tags or {}).get(_DATA_VERSION, "")


def _materialization(stage: str, standing: Standing) -> dg.AssetMaterialization:
    record = standing.records[stage]
    return dg.AssetMaterialization(
        stage,
        partition=standing.proof.change,
        metadata=standing.lasting(stage),
        tags={_DATA_VERSION: record.digest, "dagster/data_version_is_user_provided": "true"},
    )

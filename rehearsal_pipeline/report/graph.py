"""Lay the lineage out in columns, one for each hop."""

from collections.abc import Iterator
from dataclasses import dataclass

from rehearsal_pipeline.model.proof import Proof
from rehearsal_pipeline.model.records.evidence import Consumer
from rehearsal_pipeline.model.records.impact import severity

WIDTH, HEIGHT, GAP_X, GAP_Y = 200, 46, 44, 12
MAX_IN_COLUMN = 12
MAX_HOPS = 12
_LETTERS = 27


@dataclass(frozen=True)
class Box:
    x: int
    y: int
    title: str
    detail: str
    tooltip: str
    effect: str


@dataclass(frozen=True)
class Graph:
    width: int
    height: int
    boxes: list[Box]
    links: list[tuple[str, bool]]  # a path, and whether it is known by column
    hidden: int


def _tail(text: str) -> str:
    return text if len(text) <= _LETTERS else "…" + text[1 - _LETTERS :]


def _head(text: str) -> str:
    return text if len(text) <= _LETTERS else text[: _LETTERS - 1] + "…"


def lineage_graph(proof: Proof) -> Graph | None:
    evidence, upstream = proof.evidence, proof.evidence_notes.upstream
    if not (evidence and proof.impact) or evidence.is_of_migration or not evidence.dataset:
        return None
    effects = {finding.id: finding.effect for finding in proof.impact.findings}
    downstream = [consumer for consumer in evidence.consumers if consumer.hops]
    if not (downstream or upstream):
        return None
    owners = tuple(owner.id for owner in evidence.owners)
    root = Consumer(
        id=evidence.dataset.urn,
        kind="dataset",
        origin="catalog",
        name=evidence.table.qualified,
        owners=owners,
    )
    columns: dict[int, list[Consumer]] = {0: [root]}
    for direction, assets in ((1, downstream), (-1, upstream)):
        # Where there is no room for all, the worst affected are shown.
        for asset in sorted(
            assets, key=lambda a: (-severity(effects.get(a.id, "unaffected")), a.precision or "")
        ):
            column = columns.setdefault(direction * (asset.hops or 0), [])
            if len(column) < MAX_IN_COLUMN and (asset.hops or 0) <= MAX_HOPS:
                column.append(asset)
    columns = {hop: assets for hop, assets in columns.items() if assets}
    first, rows = min(columns), max(map(len, columns.values()))
    boxes: dict[tuple[bool, str], Box] = {}  # by whether it is upstream, and its id
    for hop, assets in columns.items():
        for row, asset in enumerate(assets):
            owned = ", ".join(owner.split(":")[-1] for owner in asset.owners) or "no owner"
            effect = ""  # a change cannot affect what is upstream
            if hop == 0:
                effect = "changed"
            elif hop > 0:
                effect = effects.get(asset.id, "")
            boxes[hop < 0, asset.id] = Box(
                x=(hop - first) * (WIDTH + GAP_X),
                y=row * (HEIGHT + GAP_Y),
                title=_tail(asset.name),
                detail=_head(" · ".join(filter(None, [effect, owned]))),
                tooltip=f"{asset.id} ({owned})",
                effect=effect,
            )
    return Graph(
        width=(max(columns) - first + 1) * (WIDTH + GAP_X) - GAP_X,
        height=rows * (HEIGHT + GAP_Y) - GAP_Y,
        boxes=list(boxes.values()),
        links=list(_links(columns, boxes)),
        hidden=len(downstream) + len(upstream) + 1 - len(boxes),
    )


def _links(
    columns: dict[int, list[Consumer]], boxes: dict[tuple[bool, str], Box]
) -> Iterator[tuple[str, bool]]:
    [root] = columns[0]
    boxes = boxes | {(True, root.id): boxes[False, root.id]}  # the root is on both sides
    for hop, assets in columns.items():
        is_upstream = hop < 0
        for asset in assets:
            far = boxes[is_upstream, asset.id]
            for neighbour in asset.fed_by:
                if near := boxes.get((is_upstream, neighbour)):
                    path = _curve(far, near) if is_upstream else _curve(near, far)
                    yield path, neighbour in asset.by_column


def _curve(source: Box, target: Box) -> str:
    x1, y1, x2, y2 = source.x + WIDTH, source.y + HEIGHT // 2, target.x, target.y + HEIGHT // 2
    return f"M{x1} {y1}C{x1 + GAP_X // 2} {y1} {x2 - GAP_X // 2} {y2} {x2} {y2}"

"""One store, with a change in each state that a page has to show."""

import json
import shutil
from dataclasses import dataclass

import pytest

from rehearsal_pipeline.model.errors import InvalidRequest
from rehearsal_pipeline.pipeline import submissions
from rehearsal_pipeline.stages.request.parse import parse_change
from support.project import PLAN, PROVE, Project, rename

MARKUP = "<img src=/fetched><script>document.title='ran'</script>"
MARKDOWN = "`tick` **bold** [link](http://127.0.0.1:9/l) ![pic](http://127.0.0.1:9/i) | # x"
HOSTILE = f"{MARKUP} {MARKDOWN}"
HOSTILE_NAME = "<b>`a`</b> [l](x) **n**"
SCRIPTS = {
    "awaiting": "ALTER TABLE shop.customers ADD gift boolean",
    "approved": "ALTER TABLE shop.customers ADD wrapped boolean",
    "verified": "ALTER TABLE shop.customers ADD channel text",
    "rejected": "ALTER TABLE shop.customers ADD coupon text",
    "review": "ALTER TABLE shop.customers ADD n int;\nCREATE INDEX ON shop.customers (n)",
    "blocked": "ALTER TABLE shop.orders DROP total CASCADE;\nALTER TABLE shop.orders ADD m int",
    "hostile": f"""-- {HOSTILE}
-- rehearsal: accept stalls_reads because {HOSTILE}
BEGIN;
ALTER TABLE shop.customers ADD "{HOSTILE_NAME}" int;
COMMENT ON COLUMN shop.customers."{HOSTILE_NAME}" IS $c${HOSTILE}$c$;
CREATE INDEX ON shop.customers ("{HOSTILE_NAME}");
COMMIT""",
}


@dataclass
class States:
    project: Project
    ids: dict  # each change's, by a word for its state

    def __getitem__(self, word):
        return Project(self.project.root, self.ids[word])

    @classmethod
    def open(cls, root):
        return cls(Project(root), json.loads((root / "ids.json").read_text()))

    def copy(self, root):
        return States(self.project.copy(root), self.ids)


def submit(project, sql, name):
    request = parse_change(sql, f"{name}.sql", project.workspace.settings)
    return Project(project.root, submissions.submit(project.workspace, request).change)


def make(planned):
    """From the planned shop, whose rename is signed and then drifts."""
    workspace, ids = planned.workspace, {"drifted": planned.change}
    planned.sign()
    shutil.copy(planned.root / "later/drift.json", planned.root / "catalog/zz-later.json")
    planned.run("approval", "context_diff")
    for word, sql in SCRIPTS.items():
        change = submit(planned, sql, HOSTILE_NAME if word == "hostile" else word)
        change.run(*PLAN)
        ids[word] = change.change
    ids["submitted"] = submit(planned, "ALTER TABLE shop.customers ADD later int", "later").change
    ids["invalid"] = submissions.submit(workspace, rename(column=HOSTILE_NAME)).change
    states = States(planned, ids)
    with pytest.raises(InvalidRequest):
        states["invalid"].run("evidence")
    states["approved"].sign()
    states["verified"].sign()
    states["verified"].run(*PROVE)
    submissions.reject(workspace, ids["rejected"], HOSTILE, HOSTILE_NAME)
    (planned.root / "ids.json").write_text(json.dumps(ids))

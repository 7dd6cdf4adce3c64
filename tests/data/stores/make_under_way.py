"""Make a project whose changes later versions must replay and carry on.

Run it with the release that is to be kept: `python tests/data/stores/make_under_way.py`.
Once a format is released, leave its folder alone.
"""

import shutil
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2]))

from support.project import PLAN, PROVE, Project, rename, request

from rehearsal_pipeline.model.base import FORMAT_VERSION
from rehearsal_pipeline.pipeline import submissions
from rehearsal_pipeline.signing import ssh

INPUTS = {
    "rehearsal.toml": 'home = "."\nsource = ["schema.sql"]\nqueries = ["queries"]\n',
    "schema.sql": """\
-- Dumped from database version 15.0
CREATE SCHEMA shop;
CREATE TABLE shop.orders (
    id serial PRIMARY KEY,
    status text NOT NULL DEFAULT 'new',
    total int NOT NULL,
    quantity int DEFAULT 1,
    note text
);
CREATE VIEW shop.open_orders AS SELECT id, total FROM shop.orders WHERE status = 'new';
CREATE FUNCTION shop.revenue() RETURNS bigint LANGUAGE sql AS 'SELECT sum(total) FROM shop.orders';
""",
    "queries/report.sql": "SELECT status, total, note FROM shop.orders WHERE id = $1;\n",
    "queries/units.sql": "SELECT sum(quantity) FROM shop.orders;\n",
}


def planned(root, change):
    project = Project(root, change.change_id)
    submissions.submit(project.workspace, change)
    project.run(*PLAN)
    return project


def live_through(root):
    finished = planned(root, rename())
    finished.sign()
    finished.run(*PROVE)

    planned(root, request("drop_column", column="note")).sign()
    planned(root, request("change_type", column="quantity", to="bigint"))

    second_try = planned(root, rename(column="status", to="state"))
    submissions.reject(second_try.workspace, second_try.change, "Not this quarter.", "someone")
    planned(root, rename(column="status", to="state")).sign()
    second_try.run(*PROVE)


def main():
    target = Path(__file__).parent / f"under-way-{FORMAT_VERSION}"
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        (root / "queries").mkdir()
        for name, text in INPUTS.items():
            (root / name).write_text(text)
        (root / "allowed_signers").write_text(f"postgres {ssh.make_key(root / 'owner_key')}\n")
        live_through(root)
        shutil.rmtree(target, ignore_errors=True)
        working = shutil.ignore_patterns("*-report.html", "owner_key*", "out", "locks", "tmp")
        shutil.copytree(root, target, ignore=working)


if __name__ == "__main__":
    main()

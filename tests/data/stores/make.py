"""Make the store that later versions must open: `python tests/data/stores/make.py`.

It replaces the one of the present format. Once a format is released, leave its folder alone.
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2]))

from support.project import ORDERS, OWNER, PLAN, PROVE, Project, rename

from rehearsal_pipeline.model.base import FORMAT_VERSION
from rehearsal_pipeline.pipeline import submissions
from rehearsal_pipeline.signing import ssh


def planned(root, column):
    request = rename(column=column, to=f"new_{column}")
    project = Project(root, request.change_id)
    submissions.submit(project.workspace, request)
    project.run(*PLAN)
    return project


def live_through(root):
    (root / "rehearsal.toml").write_text('source = ["schema.sql"]\nqueries = ["report.sql"]\n')
    (root / "schema.sql").write_text(ORDERS)
    (root / "report.sql").write_text("SELECT status, total, note FROM shop.orders")
    (root / "allowed_signers").write_text(f"{OWNER},postgres {ssh.make_key(root / 'owner_key')}\n")

    rejected = planned(root, "note")
    submissions.reject(rejected.workspace, rejected.change, "Not this quarter.", "someone")

    drifted = planned(root, "status")
    drifted.sign()
    drifted.append("schema.sql", "GRANT SELECT ON shop.orders TO PUBLIC;")
    drifted.run("approval", "context_diff")

    deployed = planned(root, "total")
    deployed.sign()
    deployed.append("schema.sql", deployed.run(*PROVE).artifacts["migration.sql"])
    assert deployed.run("receipt").is_deployed
    return rejected, drifted, deployed


def main():
    target = Path(__file__).parent / f"format-{FORMAT_VERSION}"
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        expected = {
            project.change: {
                "state": project.proof.state,
                "digests": {record.stage: record.digest for record in project.proof.records},
            }
            for project in live_through(root)
        }
        shutil.rmtree(target, ignore_errors=True)
        unnamed = shutil.ignore_patterns("*-report.html")  # no entry names a report
        shutil.copytree(root / ".rehearsal/store", target / "store", ignore=unnamed)
        shutil.copy(root / "allowed_signers", target)
    (target / "expected.json").write_text(json.dumps(expected, indent=2) + "\n")


if __name__ == "__main__":
    main()

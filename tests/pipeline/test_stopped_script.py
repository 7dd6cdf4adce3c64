"""Until it is verified, the migration that people are handed cannot be run."""

import subprocess

from support.project import ORDERS, PROVE, check, cli, contract_of, rename

from rehearsal_pipeline.audit.verify import verify
from rehearsal_pipeline.pipeline import submissions
from rehearsal_pipeline.workspace.out_folder import export


def test_a_blocked_contract_changes_nothing_and_says_why(tmp_path, database):
    begun = check(tmp_path, ORDERS, request=rename(to="it's\n$rehearsal$"))
    deployed = ORDERS + begun.artifacts["migration.sql"]
    queries = {"report": "SELECT total FROM shop.orders"}
    contract = check(tmp_path, deployed, queries, contract_of(begun))
    assert contract.state == "blocked"
    export(contract, tmp_path / "out")
    database.execute(deployed)
    before = database.comparable_dump()
    script = tmp_path / "out/migration.sql"
    for options, status in (([], 0), (["-v", "ON_ERROR_STOP=1"], 3)):
        command = [database.bin / "psql", "-Xq", *options, database.dsn(), "-f", script]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        assert (done.returncode, done.stderr.count("ERROR")) == (status, 1)
        assert "(blocked). These still need total as it is: query:report" in done.stderr
        assert database.comparable_dump() == before


def test_the_copy_follows_the_verdict(planned):
    copy = planned.workspace.out_folder(planned.change) / "migration.sql"
    signed = planned.proof.artifacts["migration.sql"]
    assert "(awaiting approval)" in copy.read_text()
    assert cli(planned.root, "show", "--artifact", "migration.sql").stdout == signed
    planned.sign()
    planned.run(*PROVE)
    assert copy.read_text() == signed
    planned.append("schema.sql", "GRANT SELECT ON shop.orders TO PUBLIC;")
    assert planned.run("recheck").state == "blocked"
    assert "(blocked). The evidence has drifted" in copy.read_text()
    assert cli(planned.root, "show", "--artifact", "migration.sql").stdout == copy.read_text()
    assert verify(planned.workspace, [planned.change]).faults == []


def test_a_stopped_copy_that_was_edited_is_not_ours(planned):
    submissions.reject(planned.workspace, planned.change, "No.", "sample")
    copy = planned.workspace.out_folder(planned.change) / "migration.sql"
    copy.write_text(copy.read_text().replace("-- CREATE", "CREATE"))
    assert "is not what the packet holds" in next(planned.stored.edited_copies())

"""What a whole migration does to the running release, alone and beside other changes."""

import random

import pytest
from support.migration_cases import BASE, assert_effects, cases, in_schema, judged, queries_of

CASES = cases("consumers")
UNRELATED = (
    "CREATE TABLE other.made (n int PRIMARY KEY)",
    "ALTER TABLE other.t RENAME a TO c",
    "ALTER TABLE other.t ALTER a TYPE bigint",
    "ALTER TABLE other.t DROP b",
    "UPDATE other.t SET b = a",
    "DROP TABLE other.t",
)


def run(folder, placed, before="", after=""):
    """`placed` has a case for each schema."""
    schema = "CREATE SCHEMA other; CREATE TABLE other.t (a int, b int);"
    scripts, queries = [before], {}
    for name, case in placed.items():
        schema += in_schema(BASE + case.get("schema", ""), name)
        scripts.append(in_schema(case["up"], name))
        queries |= {query: sql for query, (sql, _) in queries_of(case, name).items()}
    role = next((in_schema(c["role"], name) for name, c in placed.items() if "role" in c), None)
    folder.mkdir(exist_ok=True)
    proof = judged(folder, schema, ";\n".join([*scripts, after]), queries, role=role)
    assert (proof.impact.refusal, proof.impact.unjudged) == (None, ())
    return proof


def hazards_in(proof, schema):
    own = (h for h in proof.impact.hazards if (h.table or "").startswith(f"{schema}."))
    return {(h.rule, h.table.partition(".")[2]) for h in own if h.rule != "no_application"}


@pytest.mark.parametrize("name", CASES)
def test_each_consumer_has_its_effect(tmp_path, name):
    assert_effects(run(tmp_path, {"s": CASES[name]}), CASES[name])


@pytest.mark.parametrize("seed", range(5))
def test_another_case_and_an_unrelated_statement_change_no_result(tmp_path, seed):
    chance = random.Random(seed)
    names = chance.sample([name for name, case in CASES.items() if "role" not in case], 2)
    placed = {"s": CASES[names[0]], "z": CASES[names[1]]}
    unrelated = {chance.choice(["before", "after"]): chance.choice(UNRELATED)}
    joined = run(tmp_path / "joined", placed, **unrelated)
    for schema, case in placed.items():
        assert_effects(joined, case, schema)
    alone = run(tmp_path / "alone", {"s": placed["s"]})
    assert hazards_in(joined, "s") == hazards_in(alone, "s"), names

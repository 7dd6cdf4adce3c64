"""No clock decides a finding: a trial call that does not end is stopped by a count of its steps."""

import pytest
from support.project import ORDERS, check_impact, effects

from rehearsal_pipeline.impact.trials.step_limit import MAX_STEPS
from rehearsal_pipeline.model.errors import EnvironmentFailure

ROWS = "INSERT INTO shop.orders (total) VALUES (5);"
# Reading this leaves a doubt, which only a run that ends can clear.
LOOKUP = "RETURN (SELECT count(*) FROM pg_attribute WHERE attrelid = 'shop.orders'::regclass);"
MANY = f"SELECT generate_series(0, {MAX_STEPS})"
CYCLE = "WITH RECURSIVE c(n) AS (SELECT 1 UNION ALL SELECT n FROM c) SELECT count(*) FROM c"


def function(name, steps):
    return f"""CREATE FUNCTION shop.{name}() RETURNS bigint LANGUAGE plpgsql
        AS $$ BEGIN {steps} {LOOKUP} END $$;"""


def test_the_number_of_steps_decides_and_not_the_time_that_they_take(tmp_path):
    ending = {
        "sleeps": "PERFORM pg_sleep(600);",
        "at_the_limit": f"FOR i IN 1..{MAX_STEPS} LOOP NULL; END LOOP;",
        "over_rows": f"DECLARE n int; BEGIN FOR n IN {MANY} LOOP NULL; END LOOP; END;",
        "keeps_found": "PERFORM 1; LOOP EXIT WHEN FOUND; END LOOP;",
        "recurses": "PERFORM (WITH RECURSIVE c(n) AS (SELECT 1 UNION SELECT n FROM c) TABLE c);",
    }
    endless = {
        "past_the_limit": f"FOR i IN 0..{MAX_STEPS} LOOP NULL; END LOOP;",
        "polls": "WHILE EXISTS (SELECT FROM shop.orders) LOOP PERFORM pg_sleep(1); END LOOP;",
        "catches": "BEGIN LOOP END LOOP; EXCEPTION WHEN OTHERS THEN NULL; END;",
        "cycles": f"PERFORM ({CYCLE});",
        "calls": "PERFORM shop.unrelated();",
    }
    schema = f"{ORDERS} {ROWS} CREATE FUNCTION shop.unrelated() RETURNS bigint "
    schema += f"LANGUAGE sql AS '{CYCLE}';"
    schema += "".join(function(name, steps) for name, steps in (ending | endless).items())
    assert effects(check_impact(tmp_path, schema)) == {
        f"function:shop.{name}": "unaffected" if name in ending else "unknown"
        for name in ending | endless
    }


def test_a_call_that_is_slow_in_another_way_is_no_finding(tmp_path):
    schema = ORDERS + ROWS + function("slow", "EXECUTE 'SELECT pg_sleep(600)';")
    with pytest.raises(EnvironmentFailure, match=r"function:shop\.slow"):
        check_impact(tmp_path, schema, statement_timeout=4)

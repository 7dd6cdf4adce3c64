"""A captured statement's parameter may have been a literal, which has a type of its own."""

import pytest
from support.project import ORDERS, check_impact, effects, request

from rehearsal_pipeline.migration_tools.psql import FIRST_LINE


@pytest.mark.parametrize(("first_line", "effect"), [(FIRST_LINE, "unknown"), ("", "unaffected")])
def test_a_change_of_type_may_refuse_it(tmp_path, first_line, effect):
    queries = {"q": f"{first_line}\nSELECT id FROM shop.orders WHERE total = $1"}
    change = request("change_type", column="total", to="text")
    assert effects(check_impact(tmp_path, ORDERS, queries, change))["query:q"] == effect

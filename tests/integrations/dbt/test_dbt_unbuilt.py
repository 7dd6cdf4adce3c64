from support.dbt_projects import SOURCE, write_project
from support.project import ORDERS, rename, settings_for

from rehearsal_pipeline.report.wording import in_words
from rehearsal_pipeline.stages.evidence.collect import collect_evidence


def test_sql_that_no_build_runs_is_missing_evidence_if_it_may_use_the_column(tmp_path):
    macros = """
        {% macro purge() %}delete from shop.orders where total = 0{% endmacro %}
        {% macro totals() %}select total from shop.orders{% endmacro %}
        {% macro touch() %}update shop.orders set note = null{% endmacro %}"""
    write_project(
        tmp_path,
        {"totals": "{{ totals() }}"},
        macros=("macros/all.sql", macros),
        uses=("analyses/revenue.sql", f"select sum(total) from {SOURCE}"),
        harmless=("analyses/count.sql", f"select count(*) from {SOURCE}"),
    )
    with collect_evidence(rename(), settings_for(tmp_path, ORDERS, dbt="dbt")) as found:
        missing = [in_words(gap.text) for gap in found.evidence.gaps if gap.severity == "missing"]
        assert found.notes.seen.on_table == 1
    assert [text.split()[3].rstrip(",") for text in missing] == ["analyses/revenue.sql", "purge"]

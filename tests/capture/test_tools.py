"""Real Django and real Alembic, from `capture` to `check`."""

import shutil

import pytest
from support.project import DATA

from rehearsal_pipeline.pipeline.check import check_change
from rehearsal_pipeline.report.markdown import render_markdown
from rehearsal_pipeline.report.summary import check_summary
from rehearsal_pipeline.workspace.settings import Settings

pytestmark = pytest.mark.fresh_servers

NEXT = """
from django.db import migrations, models
class Migration(migrations.Migration):
    dependencies = [("shop", "0002_total")]
    operations = [{}]
"""
LOOP = (
    "migrations.RunPython(lambda apps, _: "
    "[order.delete() for order in apps.get_model('shop', 'Order').objects.all()])"
)


def checked():
    settings = Settings(source=("old/after.sql",), queries=("old/queries.sql",))
    return check_change("new/migration.sql", settings, None)


def test_djangos_default_breaks_the_old_release_and_db_default_does_not(capture, tmp_path):
    shutil.copytree(DATA / "capture" / "django", tmp_path, dirs_exist_ok=True)
    old = capture(["sh", "-c", "python manage.py migrate && python manage.py test"], out="old")
    assert [line.split(" WHERE ")[0].split(" VALUES ")[0] for line in old.queries_lines] == [
        'INSERT INTO "shop_order" ("email", "total")',
        'SELECT "shop_order"."id", "shop_order"."email", "shop_order"."total" FROM "shop_order"',
    ]
    assert "example.com" not in old.queries + old.migration + old.after

    def release(operation):
        (tmp_path / "shop/migrations/0003_next.py").write_text(NEXT.format(operation))
        new = capture(["python", "manage.py", "migrate"], "old/after.sql", out="new")
        assert new.migration.count('INSERT INTO "django_migrations"') == 1
        assert new.queries_lines == []
        return checked()

    add = "migrations.AddField('Order', 'channel', models.TextField({}='web'))"
    proof = release(add.format("default"))
    assert proof.state == "blocked"
    assert check_summary(proof, None)["findings"] == []
    assert 'INSERT INTO "shop_order"' in render_markdown(proof)

    proof = release(add.format("db_default"))
    assert proof.state == "verified"
    assert check_summary(proof, None)["findings"] == []

    # With no rows here it sent no DELETE, and in production it would send one for each.
    assert release(LOOP).state == "review_required"


def test_alembic_goes_on_from_the_dump_and_keeps_its_autocommit_block(capture, tmp_path):
    shutil.copytree(DATA / "capture" / "alembic", tmp_path, dirs_exist_ok=True)
    old = capture(["alembic", "upgrade", "one"], out="old")
    assert old.queries_lines == []
    new = capture(["alembic", "upgrade", "head"], "old/after.sql", out="new")
    assert new.migration_lines == [
        "BEGIN;",
        "ALTER TABLE orders ADD COLUMN note TEXT;",
        "COMMIT;",
        "CREATE INDEX CONCURRENTLY orders_note ON orders (note);",
        "BEGIN;",
        "UPDATE alembic_version SET version_num='two' WHERE alembic_version.version_num = 'one';",
        "COMMIT;",
    ]
    assert checked().state == "verified"

"""Statements in source code whose text is not final where it is written."""

from support.migration_cases import effects_in
from support.project import ORDERS, rename, run_until, settings_for
from support.repositories import write

READ = "SELECT id FROM shop.orders"
OPEN = {
    "glued.py": f'def f(c, where):\n  c.execute(f"{READ}{{where}}")',
    "glued.go": f'package a\nfunc F(f string) {{ db.Query("{READ}" + f) }}',
    "replaced.py": f'def f(c):\n  c.execute("{READ} ORDER BY X".replace("X", c.key))',
    "paged.py": f'def f(c):\n  c.execute(by("{READ}", c.key))\n'
    'def by(query, key):\n  return query + " ORDER BY " + key',
    "reset.py": 'COLUMN = "id"\ndef f(c):\n  c.execute(f"SELECT {COLUMN} FROM shop.orders")\n'
    "def g(name):\n  global COLUMN\n  COLUMN = name",
    "Field.java": 'class A { String c = "id"; '
    'void f() { s.execute("SELECT " + c + " FROM shop.orders"); }'
    " void g(String d) { this.c = d; } }",
    "imported.ts": 'import { more } from "./c";\n'
    "const f = () => sql`SELECT id, ${more} FROM shop.orders`",
}
FINAL = {
    "plain.py": f'def f(c):\n  c.execute("{READ}")',
    "value.ts": "const f = (n) => sql`SELECT id, ${n} FROM shop.orders`",
}


def test_they_are_unknown_for_a_change_to_their_table(tmp_path):
    write(tmp_path / "app", OPEN | FINAL)
    settings = settings_for(tmp_path, ORDERS).model_copy(update={"queries": ("app",)})
    effects = effects_in(run_until("impact", rename(), settings)).items()
    effects = sorted(effects, key=lambda each: each[1] != "unaffected")  # a file's worst is last
    by_file = {name[6:].partition("/")[0]: e for name, e in effects if name.startswith("query:")}
    assert by_file == dict.fromkeys(OPEN, "unknown") | dict.fromkeys(FINAL, "unaffected")

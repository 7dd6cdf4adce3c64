"""A migration with an up and a down section."""

from rehearsal_pipeline.workspace.settings import Settings

TABLE = "CREATE TABLE parcel (id int PRIMARY KEY, label text)"
UP = "CREATE FUNCTION labels() RETURNS SETOF text LANGUAGE sql AS 'SELECT label FROM parcel'"
DOWN = "DROP FUNCTION labels()"
TERN = "---- create above / drop below ----"
DBMATE = f"-- migrate:up\n{UP};\n-- migrate:down\n{DOWN};\n"


def sources(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return Settings(root=folder, source=tuple(n for n in files if n.endswith(".sql")))

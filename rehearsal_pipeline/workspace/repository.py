"""Walk a folder for the files that may hold the application's SQL."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from rehearsal_pipeline.model.errors import InvalidInput
from rehearsal_pipeline.sql.queries.recognize import sql_stem

_PROSE_SUFFIXES = (".md", ".mdx", ".markdown", ".rst", ".adoc")
_PROSE_NAMES = ("readme", "license", "licence", "changelog", "notice", "contributing", "authors")
_ASSETS = re.compile(
    r"""\.(?:png|jpe?g|gif|webp|avif|ico|svg|pdf|woff2?|[ot]tf|eot|mp[34]|webm|s?css|less|map|pot?
    |pyc|lock|snap|min\.js|d\.ts)\Z|\A(?:go\.sum|package-lock\.json|pnpm-lock\.yaml
    |gradle-wrapper\.jar|rehearsal\.toml)\Z""",
    re.VERBOSE,
)
_MANIFESTS = frozenset(
    """go.mod package.json pyproject.toml setup.py requirements.txt manage.py Cargo.toml Gemfile
    pom.xml build.gradle build.gradle.kts build.sbt composer.json mix.exs project.clj deps.edn
    dbt_project.yml .git""".split()  # noqa: SIM905
)
_NEVER_OWN = ("node_modules", "site-packages", "bower_components", "dbt_packages")
# Elsewhere than beside a manifest, `vendor` or `tests` may be what the application is about.
_BUILT = ("vendor", "target", "build", "dist", "deps", "_build", "coverage")
_TEST_FOLDERS = ("test", "tests", "spec", "e2e", "cypress")
_TESTS = re.compile(
    r"__tests__|__mocks__|testdata|.*_test\.(?:go|py|rb)|test_.*\.py|conftest\.py|tests\.(?:py|rs)"
    r"|.*\.(?:test|spec)\.[cm]?[jt]sx?|.*_spec\.rb"
)
_MIGRATION_FOLDER = re.compile(r"(?i)migrat|alembic|changelog|evolutions")
_MIGRATION_MARKS = ("atlas.sum", "migration_lock.toml", "script.py.mako")
_MIGRATION = re.compile(r"[VUBm]?\d.*|R__.*|versions|meta|atlas\.sum")
_SCHEMA_IN_CODE = re.compile(r"schema\.rb|migrations\.(?:go|py|[jt]s|rs|rb)")


def files_under(top: Path, left_out: dict[Path, str]) -> Iterator[Path]:
    """Each folder once, linked ones last. What cannot be read must not pass for absent.

    `left_out` is given each file or folder that is not the application, with what it is instead.
    """
    pending = [top]
    seen: set[Path] = set()
    for start in pending:
        for name, inner, names in os.walk(start, onerror=_refuse):
            folder = Path(name)
            if (real := folder.resolve()) in seen:
                inner.clear()
                continue
            seen.add(real)
            others = dict(_not_the_application(folder, inner, names, is_given=folder == top))
            left_out |= {
                folder / name if kind != "migrations" else folder: kind
                for name, kind in others.items()
            }
            inner[:] = sorted(name for name in inner if _is_shown(name) and name not in others)
            pending += [path for name in inner if (path := folder / name).is_symlink()]
            for path in (folder / n for n in names if n[0] != "." and n not in others):
                if sql_stem(path.name):
                    if path.is_file() or not path.exists():  # a broken link is an error
                        yield path
                elif path.is_file() and not _is_prose_or_asset(path.name.lower()):
                    yield path


def _not_the_application(
    folder: Path, inner: Sequence[str], names: Sequence[str], *, is_given: bool
) -> Iterator[tuple[str, str]]:
    is_project = not _MANIFESTS.isdisjoint((*names, *inner))
    for name in filter(_is_shown, inner):
        is_environment = os.path.lexists(folder / name / "pyvenv.cfg")
        if name in _NEVER_OWN or is_environment or (is_project and name in _BUILT):
            yield name, "dependencies"
        elif name in _TEST_FOLDERS and (is_project or folder.name == "src"):
            yield name, "tests"
    yield from ((name, "tests") for name in (*inner, *names) if _TESTS.fullmatch(name))
    yield from ((name, "schema") for name in names if _SCHEMA_IN_CODE.fullmatch(name))
    has_migrations = (
        _MIGRATION_FOLDER.search(folder.name)
        or any(mark in names for mark in _MIGRATION_MARKS)
        or ("meta" in inner and (folder / "meta" / "_journal.json").exists())
    )
    for name in (*inner, *names) if not is_given else ():
        is_named_as_one = re.fullmatch(r"V\d[\d._]*__.*\.sql|\d+_.*\.(?:up|down)\.sql", name)
        if is_named_as_one or (has_migrations and _MIGRATION.fullmatch(name)):
            yield name, "migrations"


def _is_shown(folder: str) -> bool:
    return (folder[0] != "." or folder == ".sqlx") and folder != "__pycache__"


def _is_prose_or_asset(name: str) -> bool:
    is_prose = name.endswith(_PROSE_SUFFIXES) or name.removesuffix(".txt") in _PROSE_NAMES
    return is_prose or bool(_ASSETS.search(name))


def _refuse(error: OSError) -> None:
    raise InvalidInput(f"Cannot read {error.filename}: {error.strerror}.")

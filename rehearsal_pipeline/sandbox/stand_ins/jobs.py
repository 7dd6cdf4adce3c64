"""pg_cron's jobs as functions, so that their SQL is judged like any other in the database."""

from collections.abc import Iterable, Iterator, Sequence

from rehearsal_pipeline.model.message import message
from rehearsal_pipeline.model.snapshot import Omission, Step
from rehearsal_pipeline.sandbox.stand_ins.names import code_of
from rehearsal_pipeline.sql.names import dollar_quote, quote
from rehearsal_pipeline.sql.redaction.secrets import without_secrets
from rehearsal_pipeline.sql.tokens import Token, closing, opening, split_at

_NAMED = ("=>", ":=")


def jobs_in(steps: Iterable[Step]) -> tuple[list[str], list[Omission]]:
    """A function for each job that is still scheduled, and the calls that could not be read."""
    commands: dict[str, str] = {}
    unread = []
    for step in steps:
        if "schedule" not in step.sql.lower():
            continue
        # A branch of a block, or a condition, may keep a job that the text unschedules.
        is_certain = opening(step.sql)[0] == "select"
        for function, arguments in _calls(step.sql):
            name = arguments.get("job_name") or arguments.get(0)
            if function == "unschedule":
                if is_certain and name:
                    commands.pop(name, None)
            elif command := arguments.get("command") or arguments.get(len(arguments) - 1):
                name = name if len(arguments) > 2 else None
                commands[name or f"at {step.where}"] = command
            else:
                sql, reason = without_secrets(step.sql), message("omitted_computed_job")
                unread.append(Omission(where=step.where, sql=sql, reason=reason))
    functions = [
        f"CREATE FUNCTION {quote('cron', f'job {name}')}() RETURNS void LANGUAGE sql "
        f"AS {dollar_quote(without_secrets(command))}"
        for name, command in commands.items()
    ]
    return functions, unread


def _calls(sql: str) -> Iterator[tuple[str, dict[str | int, str | None]]]:
    for tokens in code_of(sql):
        for index in range(len(tokens) - 3):
            schema, dot, function, bracket = tokens[index : index + 4]
            is_call = (schema.name, dot.key, bracket.key) == ("cron", ".", "(")
            if is_call and function.name in ("schedule", "unschedule"):
                inside = tokens[index + 4 : closing(tokens, index + 3)]
                yield function.name, dict(map(_argument, enumerate(split_at(inside, ","))))


def _argument(numbered: tuple[int, Sequence[Token]]) -> tuple[str | int, str | None]:
    """Its name or its place, and its value if that is a literal."""
    place, tokens = numbered
    is_named = len(tokens) > 2 and tokens[1].key in _NAMED
    value = tokens[2:] if is_named else tokens
    is_literal = len(value) == 1 and value[0].kind == "string"
    return tokens[0].key if is_named else place, value[0].value if is_literal else None

"""Templates, such as Jinja's, which put text into a statement before it is sent."""

import re
from collections.abc import Iterator

from rehearsal_pipeline.sql.code.dynamic import HOLE

# Jinja and Go, the shell and JavaScript, Python's format strings, and ERB.
SUBSTITUTION = r"\{\{.*?\}\}|\$\{[^{}:~^]*\}|\{[\w.\[\]]*\}|<%.*?%>"
COMMENT = re.compile(r"\{#.*?#\}", re.DOTALL)
# Conditions and loops only choose among text that is there to be read.
CONTROL = re.compile(
    r"\{%[-+]?\s*(?:if|elif|else|endif|for|endfor|set|raw|endraw)\b.*?%\}"
    r"|\{\{-?\s*(?:if|else|end|range)\b.*?\}\}",
    re.DOTALL,
)
_STRING = r"'(?:[^']|'')*'|--[^\n]*|/\*.*?\*/"  # or a comment
_HOLE = re.compile(
    rf"""(?P<string>{_STRING})|\{{%.*?%\}}|[\#$%]\{{[^{{}}]*\}}|{SUBSTITUTION}|%(?:\(\w+\))?[sI]\b
    |(?<![:\w\]]):(?:"\w+"|[A-Za-z_]\w*)|\$\d+(?:[~^]|:(?:name|raw|alias)\b)
    |(?<=\s)(?P<as_table>\?\??|[@$&]+[A-Za-z_]\w*@*|<\w+>|\$[(/<\[]\w+[)/>\]]|%(?:\[\d+\])?[sv]
        |\#\w+\#|__\w+__)(?=[\s;,.)]|\Z)""",
    re.DOTALL | re.VERBOSE,
)
_ASSIGNMENT = re.compile(r"(?m)^\s*\\set\s+\w+(.*)|\{%[-+]?\s*set\s+\w+\s*=((?s:.*?))%\}")
_INCLUDE = re.compile(
    r"""(?m)^\s*\\(?:ir?|include|include_relative)\s+'?([^\s';]+)"""
    r"""|\{%[-+]?\s*(?:include|extends)\s+['"]([^'"]+)"""
)
_BEFORE_RELATION = re.compile(r"(?i)\b(?:from|join|into|update|table|copy)\s+\Z")
_MAY_HIDE_A_TABLE = re.compile(
    r"""(?i)\{|<%|\b(?:from|join|into|update|table|copy)\s+[\w."]*(?:[%:$@?<&#]|__)"""
)


def with_holes(sql: str) -> str:
    """The SQL with `HOLE` for each part that a program fills in, and without conditions and
    loops."""

    def marked(found: re.Match[str]) -> str:
        if found["string"]:
            return found[0]
        if found["as_table"]:
            before = found.string[max(found.start() - 80, 0) : found.start()]
            return HOLE if _BEFORE_RELATION.search(before) else found[0]
        return HOLE

    return _HOLE.sub(marked, CONTROL.sub(" ", sql))


def may_hide_a_table(text: str) -> bool:
    """Whether a template could fill in a table's name. This quick test clears most files."""
    return bool(_MAY_HIDE_A_TABLE.search(text))


def assignments(text: str) -> Iterator[str]:
    """The values that psql's \\set and Jinja's set give to variables."""
    return (found[1] or found[2] or "" for found in _ASSIGNMENT.finditer(text))


def included_files(text: str) -> Iterator[str]:
    return (found[1] or found[2] for found in _INCLUDE.finditer(text))

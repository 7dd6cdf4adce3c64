"""Templates, such as Jinja's, which put text into a statement before it is sent."""

import re

from rehearsal_pipeline.sql.dynamic import HOLE

# Jinja and Go, the shell and JavaScript, and Python's format strings.
SUBSTITUTION = r"\{\{.*?\}\}|\$\{[^{}]*\}|\{[\w.\[\]]*\}"
COMMENT = re.compile(r"\{#.*?#\}", re.DOTALL)
# Conditions and loops only choose among text that is there to be read.
CONTROL = re.compile(
    r"\{%[-+]?\s*(?:if|elif|else|endif|for|endfor|set|raw|endraw)\b.*?%\}"
    r"|\{\{-?\s*(?:if|else|end|range)\b.*?\}\}",
    re.DOTALL,
)
_STRING = r"'(?:[^']|'')*'|--[^\n]*|/\*.*?\*/"  # or a comment
_HOLE = re.compile(
    rf"""(?P<string>{_STRING})|\{{%.*?%\}}|\#\{{[^{{}}]*\}}|{SUBSTITUTION}|<%.*?%>|%(?:\(\w+\))?[sI]\b
    |(?<![:\w\]]):(?:"\w+"|[A-Za-z_]\w*)|\$\d+(?:[~^]|:(?:name|raw|alias)\b)
    |(?<=\s)(?:\?\??|[@$][A-Za-z_]\w*)(?=[\s;,.)]|\Z)(?P<unless_a_value>)""",
    re.DOTALL | re.VERBOSE,
)
_BEFORE_RELATION = re.compile(r"(?i)\b(?:from|join|into|update|table|copy)\s+\Z")
_MAY_HIDE_A_TABLE = re.compile(
    r"""(?i)\{|<%|\b(?:from|join|into|update|table|copy)\s+[\w."]*[%:$@?]"""
)


def with_holes(sql: str) -> str:
    """With `HOLE` for each part that a program fills in, and without conditions and loops."""

    def marked(found: re.Match[str]) -> str:
        if found["string"]:
            return found[0]
        if found["unless_a_value"] is not None:
            before = found.string[max(found.start() - 80, 0) : found.start()]
            return HOLE if _BEFORE_RELATION.search(before) else found[0]
        return HOLE

    return _HOLE.sub(marked, CONTROL.sub(" ", sql))


def may_hide_a_table(text: str) -> bool:
    """A quick test, which spares most files a closer look."""
    return bool(_MAY_HIDE_A_TABLE.search(text))

"""Compare the old and the new body of a function, statement by statement."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field, replace
from difflib import SequenceMatcher

from rehearsal_pipeline.impact.migration.change import Change
from rehearsal_pipeline.impact.migration.new_code import Side, may_raise
from rehearsal_pipeline.impact.migration.structure import Structure
from rehearsal_pipeline.impact.reach.outputs import OutputTarget
from rehearsal_pipeline.impact.reach.routines import Code
from rehearsal_pipeline.impact.resolve.assessment import UNAFFECTED, Assessment, worst
from rehearsal_pipeline.impact.resolve.resolution import Resolution
from rehearsal_pipeline.impact.static.rules.rebinding import name_at
from rehearsal_pipeline.model.message import message
from rehearsal_pipeline.sandbox.schema import Routine, Trigger
from rehearsal_pipeline.sql.code.plpgsql import Fragment
from rehearsal_pipeline.sql.tokens import Token, body_of, identifiers, tokenize
from rehearsal_pipeline.sql.tree import walk

_ENDS_A_STEP = (";", "then", "loop", "begin", "else", "declare", "exception")
_OPENS = ("if", "case", "loop", "for", "foreach", "while", "begin")
_CONTINUES = ("else", "elsif", "elseif", "when", "exception")
_JUMPS = ("return", "exit", "continue", "commit", "rollback")
_IN_THE_HEADER = ("strict", "definer", "setof")
_DIFFERS = Assessment("unknown", message("has_other_logic"))


@dataclass
class _Step:
    """A simple statement, or the head or the end of a compound one."""

    tokens: list[Token] = field(default_factory=list)  # outside its fragments
    fragments: list[Fragment] = field(default_factory=list)
    key: tuple[Hashable, ...] = ()

    @property
    def verb(self) -> str:
        return self.tokens[0].key if self.tokens else ""


@dataclass
class Replacement:
    assessment: Assessment  # of what is new or gone. A clause about the function
    counterparts: dict[Fragment, Resolution] = field(default_factory=dict)  # of the old fragments


def compare_code(
    change: Change, old: Code, triggers: tuple[Trigger, Trigger] | None
) -> Replacement:
    """`triggers` runs the function before the migration and after it."""
    assert old.routine
    routine = change.delta.routine_after(old.routine.oid)
    assert routine
    before, after = Side(change, is_after=False), Side(change, is_after=True)
    was_trigger, trigger = triggers or (None, None)
    new = after.code(routine)
    was_named = {argument.name for argument in old.routine.arguments}
    moves_a_name = not was_named.isdisjoint(_renamed_arguments(old.routine, routine))
    if moves_a_name or _header(old.routine) != _header(routine)[: len(_header(old.routine))]:
        return Replacement(Assessment("unknown", message("has_other_header")))
    if old.body is None or new.body is None:
        return Replacement(UNAFFECTED if old.text == new.text else _DIFFERS)

    keys = {fragment: _spelling(fragment) for fragment in (*old.fragments, *new.fragments)}
    spellings = {keys[fragment] for fragment in old.fragments}
    if unmatched := [fragment for fragment in new.fragments if keys[fragment] not in spellings]:
        by_meaning = {_meaning(before, old, f, was_trigger): keys[f] for f in old.fragments}
        keys |= {f: by_meaning.get(_meaning(after, new, f, trigger), keys[f]) for f in unmatched}

    was, now = _steps(old, keys), _steps(new, keys)
    replacement, assessments = Replacement(UNAFFECTED), list[Assessment]()
    matcher = SequenceMatcher(None, [s.key for s in was], [s.key for s in now], autojunk=False)
    for outcome, start, end, new_start, new_end in matcher.get_opcodes():
        gone, added = was[start:end], now[new_start:new_end]
        if outcome == "equal":
            for fragment, other in zip(_fragments(gone), _fragments(added), strict=True):
                if fragment.kind != "dynamic":
                    replacement.counterparts[fragment] = after.resolved(new, other, trigger)
        else:
            assessments += _of_steps(before, old, gone, new, was_trigger)
            assessments += _of_steps(after, new, added, old, trigger)
    return replace(replacement, assessment=worst(assessments))


def _header(routine: Routine) -> list[object]:
    """What a caller could notice, other than the body. Arguments come last: it may gain some."""
    body = body_of(routine.definition)
    header = routine.definition[: body.start] if body else routine.definition
    lines = (line.strip() for line in header.splitlines())
    settings = [line for line in lines if line.startswith("SET ") and "search_path" not in line]
    marks = identifiers(header).intersection(_IN_THE_HEADER)
    outputs = [(a.name, a.type) for a in routine.arguments if a.mode in "obt"]
    inputs = [(a.type, a.default) for a in routine.arguments if a.is_input]
    return [routine.result, marks, settings, outputs, *inputs]


def _renamed_arguments(was: Routine, now: Routine) -> dict[str, str]:
    """By their new names. PostgreSQL itself shows a call that uses an old one."""
    pairs = zip(was.arguments, now.arguments, strict=False)
    return {new.name: old.name for old, new in pairs if new.name and new.name != old.name}


def _spelling(fragment: Fragment) -> Hashable:
    keys = [token.name or token.text for token in tokenize(fragment.text)]
    return fragment.assigns, *keys


def _meaning(side: Side, code: Code, fragment: Fragment, trigger: Trigger | None) -> Hashable:
    if fragment.kind in ("dynamic", "declaration"):
        return id(fragment)
    resolution = side.resolved(code, fragment, trigger)
    if resolution.tree is None or resolution.failure:
        return id(fragment)
    structure, delta = Structure(side.change), side.change.delta
    moot = list(structure.new_assignments(resolution.tree)) if side.is_after else []
    skipped = set(map(id, walk(moot)))
    renamed = {
        f"{row}.{fate.after.name}": f"{row}.{fate.before.name}"
        for fate in delta.columns
        for row in ("new", "old")
        if side.is_after and trigger and fate.after and fate.table.oid == trigger.table
    }
    if side.is_after and code.routine:
        was = delta.before.routines[delta.old_ids[code.routine.oid]]
        renamed |= _renamed_arguments(was, code.routine)
    # A tree numbers its variables as they come, so only their names tell them apart.
    nodes = (n for n in walk(resolution.tree) if n.tag == "PARAM" and id(n) not in skipped)
    names = [".".join(name_at(resolution.sql, max(resolution.offset(n), 0))) for n in nodes]
    numbered = [token.text for token in tokenize(fragment.text) if token.kind == "parameter"]
    variables = tuple(renamed.get(name, name) for name in (*fragment.assigns, ":=", *names))
    return structure.meaning(resolution.tree, OutputTarget(), moot), variables, tuple(numbered)


def _steps(code: Code, keys: dict[Fragment, Hashable]) -> list[_Step]:
    pending = sorted(code.fragments, key=lambda fragment: fragment.start, reverse=True)
    steps, end = [_Step()], 0
    for token in tokenize(code.text):
        step = steps[-1]
        while pending and pending[-1].start <= token.start:
            fragment = pending.pop()
            step.fragments.append(fragment)
            step.key += (keys[fragment],)
            end = max(end, fragment.start + len(fragment.text))
        if token.start < end:
            continue
        step.tokens.append(token)
        step.key += () if token.key == ";" else (token.name or token.text,)
        is_raise = step.verb == "raise"
        if token.key == ";" or (token.key in _ENDS_A_STEP and step.verb != "end" and not is_raise):
            steps.append(_Step())
    steps = [step for step in steps if step.key and step.verb != "declare"]
    returned = [step for step in steps if step.verb not in ("begin", "end")]
    if len(returned) == len(code.fragments) == 1 and code.fragments[0].returned:
        # One expression is the same in SQL and in PL/pgSQL.
        return [replace(returned[0], key=(keys[code.fragments[0]],))]
    return steps


def _fragments(steps: list[_Step]) -> list[Fragment]:
    return [fragment for step in steps for fragment in step.fragments]


def _of_steps(
    side: Side, code: Code, steps: list[_Step], other: Code, trigger: Trigger | None
) -> Iterator[Assessment]:
    """Of steps that the `other` body lacks."""
    fragments, known = _fragments(steps), identifiers(other.text)
    effects = list(side.effects(code, fragments, trigger))
    yield from (effect if effect.effect == "breaks" else _DIFFERS for effect in effects)
    variables = {name for f in fragments for name in f.assigns if not name.startswith("new.")}
    declared = {step.verb for step in steps if step.verb in _variables(code)}
    if (
        not _is_self_contained(steps)
        or any(fragment.returned for fragment in fragments)
        or {name.partition(".")[0] for name in variables | declared} & (known | _arguments(code))
        or (known & {"found", "row_count"} and any(f.kind == "statement" for f in fragments))
        or (side.is_after and may_raise([token for step in steps for token in step.tokens]))
    ):
        yield _DIFFERS


def _variables(code: Code) -> set[str]:
    blocks = (block for fragment in code.fragments for block in fragment.scope[1:])
    return {variable.name for block in blocks for variable in block.variables}


def _arguments(code: Code) -> set[str]:
    return {argument.name for argument in code.routine.arguments} if code.routine else set()


def _is_self_contained(steps: list[_Step]) -> bool:
    """Whether they leave it as it was which of the other steps run."""
    depth = 0
    for step in steps:
        depth += (step.verb in _OPENS) - (step.verb == "end")
        if depth < 0 or step.verb in _JUMPS or (step.verb in _CONTINUES and not depth):
            return False
    return depth == 0

"""The safe form and the undo in the terminal."""

from typing import Any

from rehearsal_pipeline.report.terminal.screen import Screen

_MAX_STEPS = 6


def show_safe_form(screen: Screen, shown: dict[str, Any]) -> None:
    if not (form := shown["safe_form"]):
        return
    screen.heading(form["text"], form["verdict"] or "review_required")
    screen.rows([("why not", why) for why in form["why_not"]])
    steps = [("step", f"{n}. {step['text']}") for n, step in enumerate(form["steps"], 1)]
    screen.rows(steps, _MAX_STEPS)
    screen.rows([("gives up", text) for text in form["gives_up"]], len(form["gives_up"]))
    if form["how"]:
        screen.rows([("to use it", form["how"])])
    _show_sql(screen, shown["safe_sql"])


def show_undo(screen: Screen, shown: dict[str, Any]) -> None:
    if not (undo := shown["undo"]) or (shown["down"] == "restores" and not screen.verbose):
        return
    screen.heading(undo["text"])
    screen.rows([("loses", text) for text in undo["loses"]])
    if undo["why_not"]:
        screen.rows([("why not", undo["why_not"])])
    _show_sql(screen, shown["undo_sql"])


def _show_sql(screen: Screen, sql: str | None) -> None:
    if sql and screen.verbose:  # not indented, which would change a string of several lines
        screen.console.print()
        screen.say(sql.rstrip())

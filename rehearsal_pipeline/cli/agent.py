"""`rehearsal mcp`."""

from importlib.resources import files
from importlib.util import find_spec
from typing import Annotated

import typer

from rehearsal_pipeline.model.errors import EnvironmentFailure


def mcp(
    skill: Annotated[
        bool, typer.Option("--skill", help="Print a skill file that teaches an agent to use it.")
    ] = False,
) -> None:
    """Serve `check` and other tools to a coding agent, over standard input and output."""
    if skill:
        typer.echo(files("rehearsal_pipeline.agent").joinpath("SKILL.md").read_bytes(), nl=False)
        return
    if not find_spec("mcp"):
        raise EnvironmentFailure("This needs the extra `mcp`. In a clone: pip install '.[mcp]'")
    from rehearsal_pipeline.agent.server import serve

    serve()

"""Open the forge that the settings name."""

import os
import re
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING

from pydantic import ValidationError

from rehearsal_pipeline.forge.settings import ForgeSettings
from rehearsal_pipeline.model.errors import EnvironmentFailure, InvalidInput

if TYPE_CHECKING:
    from rehearsal_pipeline.forge.client import Forge

TOKEN_VARIABLE = "REHEARSAL_FORGE_TOKEN"


@contextmanager
def open_forge(settings: ForgeSettings) -> Iterator["Forge"]:
    token = os.environ.get(TOKEN_VARIABLE, "").strip()
    if not re.fullmatch(r"[\w.~+/=-]+", token, re.ASCII):
        raise InvalidInput(f"Set {TOKEN_VARIABLE} to a token for {settings.repository}.")
    try:
        from rehearsal_pipeline.forge.gitea import Gitea
        from rehearsal_pipeline.forge.github import GitHub
    except ImportError as error:
        raise EnvironmentFailure(
            f"Pull requests need {error.name}. Install Rehearsal with its extra `forge`."
        ) from error
    forge = GitHub(settings, token) if settings.kind == "github" else Gitea(settings, token)
    with closing(forge.api):
        try:
            yield forge
        except (KeyError, TypeError, ValidationError) as error:
            raise EnvironmentFailure(
                f"The server at {forge.api.url} does not answer as {settings.kind} does "
                f"({type(error).__name__}). Check the setting forge."
            ) from error

"""Open the repository that the settings name."""

import os
import re
from collections.abc import Iterator
from contextlib import closing, contextmanager

from pydantic import ValidationError

from rehearsal_pipeline.forge.api import UnexpectedAnswer
from rehearsal_pipeline.forge.client import Forge
from rehearsal_pipeline.forge.gitea import Gitea
from rehearsal_pipeline.forge.github import GitHub
from rehearsal_pipeline.forge.settings import ForgeSettings
from rehearsal_pipeline.model.errors import InvalidInput

TOKEN_VARIABLE = "REHEARSAL_FORGE_TOKEN"


class MissingToken(InvalidInput):
    """It is not set, or has characters that no token has."""


@contextmanager
def open_forge(settings: ForgeSettings) -> Iterator[Forge]:
    token = os.environ.get(TOKEN_VARIABLE, "").strip()
    if not re.fullmatch(r"[\w.~+/=-]+", token, re.ASCII):
        raise MissingToken(f"Set {TOKEN_VARIABLE} to a token for {settings.repository}.")
    forge = GitHub(settings, token) if settings.kind == "github" else Gitea(settings, token)
    with closing(forge.api):
        try:
            yield forge
        except (KeyError, TypeError, ValidationError) as error:
            raise UnexpectedAnswer(
                f"The server at {forge.api.url} does not answer as {forge.api.product} does "
                f"({type(error).__name__}). Check the setting forge."
            ) from error

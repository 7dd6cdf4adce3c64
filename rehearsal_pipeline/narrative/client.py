"""Ask an OpenAI-compatible endpoint for one completion."""

import json
import os
from ipaddress import ip_address
from time import monotonic
from urllib.parse import urlsplit

import requests
import urllib3

from rehearsal_pipeline.model.errors import EnvironmentFailure
from rehearsal_pipeline.model.files import MIB
from rehearsal_pipeline.narrative.settings import SummarySettings

KEY_VARIABLE = "REHEARSAL_SUMMARY_KEY"


class NoCompletion(EnvironmentFailure):
    """Its text holds nothing that the endpoint said, which might repeat the key."""


def complete(settings: SummarySettings, instructions: str, content: str) -> str:
    key, address = os.environ.get(KEY_VARIABLE, "").strip(), urlsplit(settings.url)
    if key and address.scheme != "https" and not _is_loopback(address.hostname or ""):
        raise NoCompletion(f"{KEY_VARIABLE} is sent only over https, or on loopback.")
    messages = [{"role": "system", "content": instructions}, {"role": "user", "content": content}]
    deadline = monotonic() + settings.timeout
    try:
        with requests.Session() as session:
            session.trust_env = False  # or a login in ~/.netrc would be sent
            if address.scheme == "https":
                session.proxies = requests.utils.get_environ_proxies(settings.url)
                session.verify = os.environ.get("SSL_CERT_FILE") or True
            reply = session.post(
                f"{settings.url.rstrip('/')}/chat/completions",
                json={"model": settings.model, "messages": messages},
                headers={"Authorization": f"Bearer {key}"} if key else {},
                timeout=settings.timeout,
                allow_redirects=False,
                stream=True,
            )
            if reply.status_code != 200:
                raise NoCompletion(f"The endpoint answered HTTP {reply.status_code}.")
            body = b""
            while len(body) < MIB and (more := reply.raw.read1(MIB, decode_content=True)):
                if monotonic() > deadline:  # the timeout of `requests` is for each read
                    raise TimeoutError
                body += more
            answer = json.loads(body)
        text = str.strip(answer["choices"][0]["message"]["content"])
    except (OSError, urllib3.exceptions.HTTPError) as error:
        raise NoCompletion(f"The endpoint gave no answer ({type(error).__name__}).") from None
    except (ValueError, LookupError, TypeError, RecursionError):
        raise NoCompletion("The endpoint's answer is no chat completion.") from None
    if not text:
        raise NoCompletion("The endpoint's answer is empty.")
    return (text.replace(key, "[key]") if key else text).encode(errors="replace").decode()


def _is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"

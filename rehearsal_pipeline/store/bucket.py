"""S3, where every write is conditional. Credentials and endpoint come by AWS's usual means."""

import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from fnmatch import fnmatchcase
from functools import cache
from typing import Any, NamedTuple

from rehearsal_pipeline.model.errors import EnvironmentFailure, InvalidInput

URL = re.compile(r"s3://([a-z0-9][a-z0-9.-]{1,61}[a-z0-9])((?:/[\w=-][\w.=-]*)*)/?", re.ASCII)
_ABSENT = ("NoSuchKey",)  # a bare 404 may be a gateway's, whose server is gone
_CONFLICT_ATTEMPTS = 5


class Version(NamedTuple):
    data: bytes
    tag: str
    age: float  # in seconds, by the server's clock alone


class _Answered(EnvironmentFailure):
    def __init__(self, message: str, code: str) -> None:
        super().__init__(message)
        self.code = code


@dataclass(frozen=True)
class Key:
    """An object, or the prefix of several."""

    bucket: str
    path: str

    @classmethod
    def parse(cls, url: str) -> "Key":
        if not (match := URL.fullmatch(url)):
            raise InvalidInput("A shared store is named as s3://BUCKET/PREFIX.")
        return cls(match[1], match[2].lstrip("/"))

    def __str__(self) -> str:
        return f"s3://{self.bucket}/{self.path}"

    def __truediv__(self, name: str) -> "Key":
        return Key(self.bucket, f"{self.path}/{name}".lstrip("/"))

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    def exists(self) -> bool:
        with _asking("read", self, unless=(*_ABSENT, "404")) as s3:  # HEAD has no error code
            s3.head_object(Bucket=self.bucket, Key=self.path)
            return True
        return False

    def read(self) -> Version | None:
        with _asking("read", self, unless=_ABSENT) as s3:
            answer = s3.get_object(Bucket=self.bucket, Key=self.path)
            now = parsedate_to_datetime(answer["ResponseMetadata"]["HTTPHeaders"]["date"])
            age = (now - answer["LastModified"]).total_seconds()
            return Version(answer["Body"].read(), answer["ETag"], age)
        return None

    def read_bytes(self) -> bytes:
        if (found := self.read()) is None:
            raise FileNotFoundError(2, "No such object", str(self))
        return found.data

    def write(self, data: bytes, *, replacing: str | None = None) -> str | None:
        """The new tag. None unless the key was free, or had the tag `replacing`."""
        condition = {"IfMatch": replacing} if replacing else {"IfNoneMatch": "*"}
        for attempt in range(_CONFLICT_ATTEMPTS):
            try:
                with _asking("write", self) as s3:
                    answer = s3.put_object(
                        Bucket=self.bucket, Key=self.path, Body=data, **condition
                    )
                    return str(answer["ETag"])
            except _Answered as error:
                if error.code in ("PreconditionFailed", *_ABSENT):
                    # If an answer was lost, the retry has met this very write.
                    found = self.read()
                    return found.tag if found and found.data == data else None
                if error.code != "ConditionalRequestConflict":
                    raise
            time.sleep(0.1 * 2**attempt)
        raise EnvironmentFailure(f"Cannot write {self}: other writes keep colliding with it.")


@dataclass(frozen=True)
class BucketFolder:
    root: Key

    def listing(self, pattern: str) -> dict[str, str]:
        base, found = (self.root / "").path, {}
        for item in self._listed(base + pattern.partition("*")[0]):
            name = item["Key"].removeprefix(base)
            if name.count("/") == pattern.count("/") and fnmatchcase(name, pattern):
                found[name] = item["ETag"]
        found.pop("", None)  # what some tools write to mark a folder
        return dict(sorted(found.items()))

    def subfolders(self) -> list[str]:
        """Not by delimiter, which would also give the empty folders that some servers keep."""
        return list({name.partition("/")[0] for name in self.listing("*/*.json")})

    def create(self, name: str, data: bytes) -> bool:
        return (self.root / name).write(data) is not None

    def _listed(self, prefix: str) -> list[dict[str, str]]:
        with _asking("list", self.root) as s3:
            paginator = s3.get_paginator("list_objects_v2")
            pages = list(paginator.paginate(Bucket=self.root.bucket, Prefix=prefix))
            if pages[-1]["IsTruncated"]:  # a page without this field is not S3's
                raise EnvironmentFailure(f"Cannot list {self.root}: the listing ends early.")
            return [item for page in pages for item in page.get("Contents", ())]


@contextmanager
def _asking(verb: str, key: Key, unless: tuple[str, ...] = ()) -> Iterator[Any]:
    """Only an error's code or class is told. Its text can hold a key id or an endpoint's login."""
    try:
        from botocore.exceptions import BotoCoreError, ClientError
    except ImportError:
        raise EnvironmentFailure("A store on S3 needs Rehearsal's extra `scale`.") from None
    settings = frozenset(item for item in os.environ.items() if item[0].startswith("AWS_"))
    try:
        yield _client(os.getpid(), settings)
    except ClientError as error:
        code = str(error.response.get("Error", {}).get("Code"))
        code = code if re.fullmatch(r"[A-Za-z]{1,50}|\d{3}", code) else "with an error"
        if code not in unless:
            raise _Answered(f"Cannot {verb} {key}: S3 answered {code}.", code) from None
    except KeyError:
        raise EnvironmentFailure(f"Cannot {verb} {key}: the answer is not S3's.") from None
    except (BotoCoreError, ValueError) as error:
        raise EnvironmentFailure(
            f"Cannot {verb} {key}: {type(error).__name__}. "
            "Check the AWS credentials, region and endpoint."
        ) from None


@cache
def _client(process: int, settings: frozenset[tuple[str, str]]) -> Any:
    """One for each process, since a forked worker must not share its parent's connections."""
    import boto3
    from botocore.config import Config

    config = Config(connect_timeout=5, read_timeout=20, retries={"mode": "standard"})
    return boto3.Session().client("s3", config=config)

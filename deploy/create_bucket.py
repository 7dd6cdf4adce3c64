"""Create the bucket of REHEARSAL_STORE on the deployment's own S3 server, unless it is there."""

import os
from contextlib import suppress
from urllib.parse import urlsplit

import boto3

s3 = boto3.client("s3", endpoint_url=os.environ["AWS_ENDPOINT_URL_S3"])
with suppress(s3.exceptions.BucketAlreadyExists, s3.exceptions.BucketAlreadyOwnedByYou):
    s3.create_bucket(Bucket=urlsplit(os.environ["REHEARSAL_STORE"]).netloc)

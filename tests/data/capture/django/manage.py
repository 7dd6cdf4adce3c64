"""The deployed release of a shop. A test adds the next migration to a copy."""

import sys

import dj_database_url
from django.conf import settings
from django.core.management import execute_from_command_line

settings.configure(
    DATABASES={"default": dj_database_url.config()},
    INSTALLED_APPS=["django.contrib.contenttypes", "django.contrib.auth", "shop"],
    DEFAULT_AUTO_FIELD="django.db.models.BigAutoField",
    USE_TZ=True,
)
execute_from_command_line(sys.argv)

"""DataHub. Importing this package imports its SDK, so do that only when there is a catalog."""

import os

# The SDK reads this once, when it is first imported.
os.environ["DATAHUB_TELEMETRY_ENABLED"] = "false"

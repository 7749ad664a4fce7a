"""The environment for programs that are not Slicer's, which its launcher's paths would break."""

import json
import os

VARIABLE = "SHUFFLEMIXER_OUTSIDE_ENVIRONMENT"  # the panel sets it, as JSON


def outside_environment() -> dict[str, str]:
    return json.loads(os.environ[VARIABLE]) if VARIABLE in os.environ else dict(os.environ)

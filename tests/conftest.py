import gc
import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "quick",
    max_examples=60,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.register_profile(
    "long", settings.get_profile("quick"), max_examples=3000, derandomize=False
)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))
if os.environ.get("HYPOTHESIS_PROFILE") == "long":
    gc.set_threshold(50_000)  # By default, collections take a fourteenth of a schedule's time.


@pytest.fixture(scope="session")
def reference_data():
    """The folder of other projects' public files, which this repository does not carry."""
    folder = os.environ.get("STRIPEPLAN_REFERENCE_DATA")
    if not folder:
        pytest.skip("STRIPEPLAN_REFERENCE_DATA is not set")
    return Path(folder)

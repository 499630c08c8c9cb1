import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def real_data():
    """The folder of real benchmark files, which may not be passed on and so is not in the repository."""
    folder = os.environ.get("MMFT_HF_TEST_DATA")
    if not folder:
        pytest.skip("set MMFT_HF_TEST_DATA to a folder of real benchmark files")
    return Path(folder).resolve()

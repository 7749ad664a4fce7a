import pytest
from Support.heads import made_up_head

from ShuffleMixerCore.models.library import GROWTH_MODEL, find_model
from ShuffleMixerCore.models.weights import load_model


@pytest.fixture(scope="session")
def patient():
    return made_up_head()


@pytest.fixture(scope="session")
def growth_model():
    return load_model(find_model(GROWTH_MODEL))

import pytest


@pytest.fixture(scope="session")
def demo(qurious, tmp_path_factory):
    """The demo's folder and output. Its fine-tuned run is the one trained model that these tests share."""
    folder = tmp_path_factory.mktemp("demo")
    return folder, qurious("demo", "--dir", folder)


@pytest.fixture(scope="session")
def tuned(demo):
    return demo[0] / "tuned"


@pytest.fixture(scope="session")
def unseen(qurious, demo):
    return qurious("read", "squad", demo[0] / "sample/squad", "--split", "validation").lines

import pytest

from benchmarks.inputs import Inputs, Source
from tests.support.trace_builder import training_trace


@pytest.fixture
def source(tmp_path):
    return Source("toy", training_trace(steps=3).write(tmp_path / "source"))


@pytest.fixture
def inputs(tmp_path):
    return Inputs(tmp_path, scale=1e-9)

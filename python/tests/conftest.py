import os

import pytest
import torch

# ONNX Runtime otherwise reports to its makers, from the moment that it is imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    monkeypatch.setenv("OPSMITH_CACHE", str(tmp_path / "cache"))
    torch.manual_seed(0)
    torch.compiler.reset()
    with torch.no_grad():
        yield

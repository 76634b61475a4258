"""A custom PyTorch op, `example::softcap`, which squashes values smoothly into (-cap, cap)."""

import torch


@torch.library.custom_op("example::softcap", mutates_args=())
def softcap(x: torch.Tensor, cap: float = 30.0) -> torch.Tensor:
    """What eager PyTorch runs. dialects/example.yaml tells opsmith the same."""
    return cap * torch.tanh(x / cap)


@softcap.register_fake
def softcap_shape(x: torch.Tensor, cap: float = 30.0) -> torch.Tensor:
    """The result's shape and dtype, which `torch.export` needs."""
    return torch.empty_like(x, dtype=torch.result_type(x, cap))

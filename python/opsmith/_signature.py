"""What an entry takes and gives, in the user's own words."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

# The names that `torch.export` makes up for the sizes of inputs. A .pt2 file keeps no others.
_MADE_UP = re.compile(r"(?<![\w#.])s\d+\b")


@dataclass(frozen=True)
class TensorSpec:
    """An input or an output. A dynamic size is a name or a formula, and equal text means equal sizes."""

    name: str
    dtype: str
    shape: tuple[int | str, ...]

    def __str__(self) -> str:
        return f"{self.name}: {self.dtype}[{', '.join(map(str, self.shape))}]"


@dataclass(frozen=True, repr=False)
class Signature:
    """The tensors of a call, in order. `written` names the inputs that it changes."""

    inputs: tuple[TensorSpec, ...]
    outputs: tuple[TensorSpec, ...]
    written: tuple[str, ...]

    def __repr__(self) -> str:
        inputs = [
            f"{it}{' (written)' * (it.name in self.written)}" for it in self.inputs
        ]
        return f"({', '.join(inputs)}) -> ({', '.join(map(str, self.outputs))})"


def read(entry: Mapping[str, Any], names: Mapping[tuple[int, int], str]) -> Signature:
    """From a library's JSON, and the `names` that the user gave to the axes of inputs."""
    sizes = [
        (size["formula"], names.get((at, axis)), f"{port['name']}.shape[{axis}]")
        for at, port in enumerate(entry["inputs"])
        for axis, size in enumerate(port["shape"])
        if not isinstance(size, int)
    ]
    # Of several words for one size, the first input's counts, and the user's before any other.
    words = {it: place for it, _, place in reversed(sizes) if _MADE_UP.fullmatch(it)}
    words |= {it: name for it, name, _ in reversed(sizes) if name}

    def operand(symbol: re.Match[str]) -> str:
        word = words.get(symbol[0], symbol[0])
        return f"({word})" if re.search(r"[-+*]", word) else word

    def size(it: Any) -> int | str:
        if isinstance(it, int):
            return it
        return words.get(it["formula"]) or _MADE_UP.sub(operand, it["formula"])

    def spec(port: Mapping[str, Any]) -> TensorSpec:
        name = port.get("own_name", port["name"])
        return TensorSpec(name, port["dtype"], tuple(map(size, port["shape"])))

    inputs = tuple(map(spec, entry["inputs"]))
    written = tuple(inputs[at].name for at in entry["written"])
    return Signature(inputs, tuple(map(spec, entry["outputs"])), written)

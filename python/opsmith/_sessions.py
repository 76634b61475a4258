"""A model and its sessions, whatever kind of arguments they take."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, TypeAlias, TypeVar

from ._library import InvalidArgument, Library, State
from ._signature import Signature

if TYPE_CHECKING:
    from typing_extensions import Self

# Runs one entry in a session, on positional and named arguments.
Caller: TypeAlias = Callable[[State, tuple[Any, ...], dict[str, Any]], Any]
AnySession = TypeVar("AnySession", bound="Session")


class Session:
    """One user's state, such as one conversation's.

    It is called as its model is. The sessions of a model share its code and weights, and run at
    the same time. If there is state, the calls of one session take turns.
    """

    def __init__(self, state: State, callers: Mapping[str, Caller]) -> None:
        self._state, self._callers = state, callers
        self._first = next(iter(callers.values()))

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._first(self._state, args, kwargs)

    def call(self, entry: str, /, *args: Any, **kwargs: Any) -> Any:
        """Runs the entry of that name."""
        if entry not in self._callers:
            raise InvalidArgument(
                f"the model has no entry {entry!r}, only {list(self._callers)}"
            )
        return self._callers[entry](self._state, args, kwargs)

    def reset(self) -> None:
        """Gives the buffers the values that they had at compile time."""
        self._state.library.function("session_reset", None)(self._state.handle)

    def copy(self) -> "Self":
        """A session that goes on from this one's state."""
        state = State(self._state.library, "session_copy", self._state.handle)
        return type(self)(state, self._callers)

    def __copy__(self) -> "Session":
        return self.copy()

    def __deepcopy__(self, _: Any) -> "Session":
        return self.copy()

    def save(self) -> bytes:
        """The state, for `restore` in any process and from any language."""
        return self._state.save()

    def restore(self, saved: bytes) -> None:
        """Goes on from what `save` gave for a model with the same buffers, or changes nothing."""
        self._state.restore(bytes(memoryview(saved)))

    def release_workspace(self) -> None:
        """Frees the memory that the model's calls have kept for later ones. The state stays."""
        self._state.library.function("session_release", None)(self._state.handle)


class Model(Generic[AnySession]):
    """Code and weights. A call runs the first entry in `default_session`."""

    def __init__(
        self,
        library: Library,
        callers: Mapping[str, Caller],
        signatures: Mapping[str, Signature],
        kind: type[AnySession],
    ) -> None:
        self._library, self._callers, self._state = library, callers, State(library)
        self._first = next(iter(callers.values()))
        self.entries = tuple(callers)
        self.signatures = dict(signatures)
        self.signature = self.signatures[self.entries[0]]
        # Of those that the model was compiled for, the one whose code runs here.
        self.cpu = library.cpu
        self.default_session = kind(self._state, callers)

    def __repr__(self) -> str:
        entries = ", ".join(f"{name}{it}" for name, it in self.signatures.items())
        return f"<opsmith.{type(self).__name__} {entries}>"

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._first(self._state, args, kwargs)

    def call(self, entry: str, /, *args: Any, **kwargs: Any) -> Any:
        """Runs the entry of that name in the default session."""
        return self.default_session.call(entry, *args, **kwargs)

    def session(self) -> AnySession:
        """A new session, whose buffers have the values that they had at compile time."""
        state = State(self._library, "session_create", self._library.model)
        return type(self.default_session)(state, self._callers)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the shared library, for `load`. Weights that are not in it go beside it."""
        self._library.save(Path(path))

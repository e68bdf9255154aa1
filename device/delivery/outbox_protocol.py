"""What delivery needs of the place where events wait."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol


class Entry(Protocol):
    """A stored message. `number` rises in the order of sending."""

    number: int
    topic: str
    payload: bytes
    aside: bool


class Outbox(Protocol):
    """A thread-safe queue. It is only given entries that it handed out. The bodies are `NoOutbox`'s."""

    on_put: Callable[[], None]
    """Called after each new message. The publisher sets it."""

    @property
    def backlog(self) -> int:
        """How many messages wait, apart from those set aside."""
        return 0

    @property
    def set_aside(self) -> int:
        """How many messages the broker would not take."""
        return 0

    def entries(self, *, after: int = 0, aside: bool = False) -> Sequence[Entry]:
        """The backlog or the messages set aside, oldest first, from past the number `after`."""
        return []

    def __contains__(self, entry: Any, /) -> bool:
        return False

    def delete(self, entry: Any, /) -> object:
        """Forget a message that was delivered."""
        return None

    def put_aside(self, entry: Any, /) -> object:
        """Take a message out of the backlog, but keep it."""
        return None

    def flush(self) -> object:
        """Write what has changed, if anything."""
        return None

    def recall(self, key: str, /) -> str | None:
        """The value last remembered for `key`."""
        return None

    def remember(self, changes: Mapping[str, str | None], /) -> object:
        """Store values. None forgets the key."""
        return None


class NoOutbox(Outbox):
    """For a client that has no events to send, and stores nothing."""

    def __init__(self) -> None:
        self.on_put = lambda: None

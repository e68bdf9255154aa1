"""What a broker will not take, and what to try again."""

import logging
import math
import time
from collections.abc import Iterator, Sequence

from oddwatch.device.delivery import connection
from oddwatch.device.delivery.connection import Outgoing
from oddwatch.device.delivery.outbox_protocol import Entry, Outbox

log = logging.getLogger(__name__)


class Refusals:
    """Outlasts connections, since some brokers refuse a message by hanging up."""

    def __init__(self, outbox: Outbox) -> None:
        self.count = 0
        self.suspect: tuple[str, bytes | None] | None = None
        """The key of the message that the last connection ended on. It is next sent alone."""
        self._outbox = outbox
        self._barred_from: dict[tuple[str, bool], int] = {}

    def note(self, message: Outgoing, cause: str) -> None:
        """Count and report a refusal, and set an event aside. One that is aside already is no news."""
        topic = message.topic
        if message.payload is None:
            log.warning("The broker refused a subscription to %s (%s).", topic, cause)
        elif message.entry is None or not message.entry.aside:
            self.count += 1
            fate = "" if message.entry is None else " It is kept, and will be tried again."
            log.error(
                "The broker refused a message on %s (%s).%s", topic, cause, fate, extra={"about": topic}
            )
            if message.entry is not None:
                self._outbox.put_aside(message.entry)

    def hung_up(self, unanswered: Outgoing | None) -> None:
        """Suspect the oldest unanswered message, as once may be chance. Bar it if it was the suspect."""
        # A broker that objects does so at once. After any other loss it may come back with other limits.
        if unanswered is None or time.monotonic() > unanswered.sent_at + connection.ANSWER_S:
            self._barred_from.clear()
        elif unanswered.key == self.suspect:
            self._barred_from[_use(unanswered)] = unanswered.size
            self.suspect = None
        else:
            self.suspect = unanswered.key

    def is_barred(self, message: Outgoing) -> bool:
        """Whether the broker hangs up on this, or on a smaller message on its topic."""
        return message.size >= self._barred_from.get(_use(message), math.inf)

    def unbar(self, message: Outgoing) -> None:
        """Note that the broker takes `message` after all."""
        del self._barred_from[_use(message)]

    def worth_retrying(self, aside: Sequence[Entry]) -> Iterator[Entry]:
        """Yield entries in order. Ask for the next only once the last is delivered, or refused again."""
        refused: dict[str, int] = {}
        for entry in aside:
            # What failed for one message would fail for any larger one on its topic.
            if entry in self._outbox and len(entry.payload) < refused.get(entry.topic, math.inf):
                yield entry
                if entry in self._outbox:
                    refused[entry.topic] = len(entry.payload)


def _use(message: Outgoing) -> tuple[str, bool]:
    """The topic, and whether it is read or written: a broker may allow only one."""
    return message.topic, message.payload is None

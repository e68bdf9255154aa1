"""What an incident turned out to be. It stands alone, so that `oddwatch verdict` starts without Numba."""

from typing import Literal

Verdict = Literal["harmless", "real"]

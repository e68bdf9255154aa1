"""Learning on the device."""

from oddwatch.edge.bundle import Bundle
from oddwatch.edge.view import FASTEST_HZ, View

NO_VIEW = Bundle(View(320, 180, FASTEST_HZ))
"""What a camera without a model runs until its size and rate are known."""

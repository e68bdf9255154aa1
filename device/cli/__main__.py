"""`python -m oddwatch.device.cli`, which is the same as `oddwatch`."""

import sys

from oddwatch.device.cli import main

sys.exit(main())

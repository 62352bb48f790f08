"""`python -m liftwise`."""

import sys

from liftwise.cli import main

sys.exit(main())

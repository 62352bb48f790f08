"""Jobs for a worker process, which must be able to import them."""

import os
import tempfile
import time
from pathlib import Path

from liftwise.core.errors import InputError
from liftwise.core.messages import Option


def linger(sign):
    Path(sign).write_text(f"{os.getpid()} {tempfile.mkdtemp()}")
    time.sleep(600)


def refuse():
    print("a library's chatter")
    raise InputError("give ", Option("decimal", ","), field="decimal")

"""What the command line does to the process that it runs in."""

import gc
import subprocess
import sys

from liftwise.cli import main

COMPARE = ["compare", "a=1/10", "b=2/10"]


def test_a_caller_keeps_its_own_garbage_collection():
    assert main(COMPARE) == 0
    assert (gc.isenabled(), gc.get_freeze_count()) == (True, 0)


def test_a_process_of_its_own_spares_its_imports_but_goes_on_collecting():
    script = "import gc, liftwise.cli; liftwise.cli.main(); print(gc.isenabled(), gc.get_freeze_count() > 0)"
    done = subprocess.run(
        [sys.executable, "-c", script, *COMPARE], capture_output=True, text=True, check=True
    )
    assert done.stdout.endswith("True True\n")

"""The command line. Each command is imported only when it is run."""

import atexit
import gc
import io
import os
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module

from cyclopts import App, CycloptsError, Parameter

from liftwise.cli.flags import as_flag, beside_a_file
from liftwise.core.errors import LiftwiseError, redacted
from liftwise.core.messages import Spelling, spelled
from liftwise.reporting.blocks import visible

BAD_INPUT = 2
INTERRUPTED = 130
PIPE_CLOSED = 141

# Each is the function of that name, in the module of that name.
COMMANDS = {
    "compare": "Compare arms from typed totals.",
    "analyze": "Analyse a file, a database table or an experiment file.",
    "plan": "Work out how large a test must be, or what it can detect.",
    "simulate": "Try a rule on thousands of simulated tests.",
    "init": "Start a project: a folder of experiments that share their tables and metrics.",
    "refresh": "Analyse all of a project's experiments, and say what has changed.",
    "decide": "Record what was done about an experiment.",
    "summary": "Sum up a project: its win rate, and what it should earn.",
    "revise": "Record a change to an experiment as a new version.",
    "allocate": "Work out an experiment's next split, by Thompson sampling.",
    "history": "List an experiment's versions.",
    "priors": "Learn a prior on lift from past tests.",
    "doctor": "Check a database's answers on a small known experiment.",
    "serve": "Serve the calculator, the planner, reports and a JSON API.",
}


def _app(running: str | None) -> App:
    app = App(
        name="liftwise",
        help="Which arm of an A/B/n test to ship, how sure that is, and what being wrong would cost.",
        help_format="plaintext",
        version_flags=[],  # `analyze --version N` names a version of the experiment
        default_parameter=Parameter(negative=()),
        result_action="return_value",
        print_error=False,
        exit_on_error=False,
        suppress_keyboard_interrupt=False,
    )
    for name, summary in COMMANDS.items():
        # The summary lists a command without importing it, but would hide its docstring from its own help.
        app.command(f"liftwise.cli.{name}:{name}", help=None if name == running else summary)
    return app


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status."""
    words = list(sys.argv[1:] if arguments is None else arguments)
    command = words[0] if words and words[0] in COMMANDS else None
    if isinstance(sys.stdout, io.TextIOWrapper):  # a name that the terminal cannot show is no reason to fail
        sys.stdout.reconfigure(errors="backslashreplace")
    status = 0
    try:
        if command and arguments is None:  # the process is ours, not a caller's
            _unwind_on_signals()
            _load(command)
        if words == ["--version"]:
            from importlib.metadata import version

            print(f"liftwise {version('liftwise')}")
        else:
            status = _app(command)(words) or 0
        sys.stdout.flush()
    except CycloptsError as error:
        asked = f"liftwise {command}" if command else "liftwise"
        return _stop(f"{redacted(str(error))}\nSee {asked} --help.", BAD_INPUT)
    except LiftwiseError as error:
        return _stop(spelled(error.message, _spelling(words)), BAD_INPUT)
    except KeyboardInterrupt:
        return _stop("interrupted.", INTERRUPTED)
    except OSError as error:  # any file of the user's has been explained by now
        # Python flushes once more as it exits, and would complain then.
        with suppress(OSError):
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(error, BrokenPipeError):
            return PIPE_CLOSED
        return _stop(f"cannot write {error.filename or 'the output'}: {error.strerror}.", BAD_INPUT)
    return status


def _unwind_on_signals() -> None:
    """Leave by an exception when told to end, so that queries are cancelled and temporary copies removed."""
    endings = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]

    def leave(number: int, _: object) -> None:
        for ending in endings:  # `timeout` sends a second, which must not cut the clearing up short
            signal.signal(ending, signal.SIG_IGN)
        raise SystemExit(128 + number)

    for ending in endings:
        if signal.getsignal(ending) == signal.SIG_DFL:  # nohup has its reasons
            signal.signal(ending, leave)


def _load(command: str) -> None:
    """Import a command, without the work that is wasted on objects which live as long as the process."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # our matrices are small, and idle threads spin
    gc.disable()
    import_module(f"liftwise.cli.{command}")
    gc.freeze()
    gc.enable()
    atexit.register(gc.freeze)  # or Python searches them all for garbage as it exits


def _spelling(words: Sequence[str]) -> Spelling:
    has_file = any(word.lower().endswith(".toml") for word in words)
    return beside_a_file if has_file or words[0] in ("refresh", "summary") else as_flag


def _stop(message: str, status: int) -> int:
    print("liftwise:", "\n".join(map(visible, message.split("\n"))), file=sys.stderr)
    return status

"""`liftwise doctor`."""

from liftwise.api.doctor import doctor as examine
from liftwise.cli.output import print_blocks
from liftwise.core.messages import sentence
from liftwise.reporting import export
from liftwise.reporting.blocks import Banner, Checks

WRONG = 1


def doctor(
    url: str, /, *, dialect: str | None = None, timeout: float | None = None, json: bool = False
) -> int:
    """Check that a database gives the known answers to a small experiment. No table is read or made.

    The exit status is 1 if any answer is wrong.

    Parameters
    ----------
    url
        Such as snowflake://user@account/database.
    dialect
        Where the URL does not tell.
    timeout
        Seconds that each query may take.
    json
        Print JSON.
    """
    checks = examine(url, dialect=dialect, timeout=timeout)
    failed = sum(check.status == "fail" for check in checks)
    named = Checks([check | {"message": f"{sentence(check.name)}: {check.message}"} for check in checks])
    if json:
        print(export.document({"checks": checks}))
    elif failed:
        advice = "Do not rely on analyses from this engine. Export the rows, and analyse the files."
        print_blocks([Banner(f"{failed} of {len(checks)} checks failed", [advice], "bad"), named])
    else:
        print_blocks([Banner("Every answer is right", tone="good"), named])
    return WRONG if failed else 0

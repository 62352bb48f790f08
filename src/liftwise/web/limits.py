"""What one server takes on. Past any of these, a request is refused at once and told the limit."""

from liftwise.core.errors import InputError

MAX_ARMS = 200  # typed or posted; a file may hold as many as the library takes
MAX_REQUEST_BYTES = 1_000_000
MAX_UPLOAD_BYTES = 500_000_000
MAX_FILES = 200
MAX_ANALYSES = 4  # uploads and experiments being read at one time
MAX_WAITING = 12  # more of them, waiting their turn
MAX_SUMS = 2  # plans, and comparisons of many arms, being worked out at one time. The rest wait
QUICK_ARMS = 10  # a comparison of no more is answered by the server itself, with no wait
MAX_SILENCE = 60  # seconds that a request may pause while it is being sent
MAX_URL_BYTES = 250_000  # with the headers: a link holds the whole calculator
ANALYSIS_MEMORY = "1GB"  # each, before DuckDB turns to the disk


def too_large(limit: int) -> str:
    cure = "Save the data as Parquet, compress it, or use liftwise analyze, which has no limit."
    if limit == MAX_UPLOAD_BYTES:
        return f"the upload is over the limit of {limit / 1e6:g} MB. {cure}"
    return f"the request is over the limit of {limit / 1e6:g} MB. Send totals here, and rows to /api/analyze."


def require_few_arms(count: int) -> None:
    if count > MAX_ARMS:
        raise InputError(
            f"there are {count:,} arms, and the limit here is {MAX_ARMS}. For more, use liftwise compare."
        )

"""Heavy work, in its own processes."""

import os
from pathlib import Path

import anyio
import pytest
from support.jobs import linger, refuse

from liftwise.core.errors import InputError
from liftwise.core.messages import Option
from liftwise.web.work import Pool


def test_a_refusal_comes_back_whole():
    with pytest.raises(InputError) as raised:
        anyio.run(Pool(1).run, refuse)
    assert (raised.value.field, raised.value.message.parts[1]) == ("decimal", Option("decimal", ","))


@pytest.mark.slow
def test_unwanted_work_is_stopped_and_leaves_nothing_and_a_crash_spoils_no_later_job(tmp_path):
    sign, pool = tmp_path / "sign", Pool(1)

    async def give_up():
        async with anyio.create_task_group() as group:
            group.start_soon(pool.run, linger, sign)
            while not (sign.exists() and sign.read_text()):
                await anyio.sleep(0.02)
            group.cancel_scope.cancel()

    anyio.run(give_up)
    process, folder = sign.read_text().split(maxsplit=1)
    assert not Path(folder).exists()
    with pytest.raises(ProcessLookupError):
        os.kill(int(process), 0)
    with pytest.raises(RuntimeError, match="status 3"):
        anyio.run(pool.run, os._exit, 3)
    assert anyio.run(pool.run, os.getpid) != os.getpid()

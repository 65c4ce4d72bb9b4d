"""Running the watcher's jobs side by side."""

import asyncio
from collections.abc import Awaitable


async def together(*jobs: Awaitable[None]) -> None:
    """Run all to their ends, or raise the first failure as it is and cancel the others.

    Not a TaskGroup, which before Python 3.13 drops a cancellation that meets a failure.
    """
    tasks = [asyncio.ensure_future(job) for job in jobs]
    try:
        ended, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_EXCEPTION)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
    for task in ended:
        task.result()

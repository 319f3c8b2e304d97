"""The `expert-router` command, which also prints its number of asyncio tasks on SIGUSR1."""

import asyncio
import os
import signal

from router_service.cli.main import main

if __name__ == "__main__":
    signal.signal(signal.SIGUSR1, lambda *_: os.write(1, b"tasks %d\n" % len(asyncio.all_tasks())))
    main()

"""Stops the local server once nobody uses it, even if its last user was killed.

Each user holds a shared lock on `users`. The server's processes inherit a lock on `running`, so
that lock is free exactly when all of them are gone, whatever became of the pid file.

This also runs as a script, with only the standard library.
"""

import fcntl
import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import IO


def lock(path: Path, mode: int) -> IO[str]:
    """Closing the file releases the lock."""
    with ExitStack() as on_failure:
        file = on_failure.enter_context(path.open("a"))
        fcntl.flock(file, mode)
        on_failure.pop_all()
    return file


def try_lock(path: Path, mode: int) -> IO[str] | None:
    try:
        return lock(path, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return None


def is_running(folder: Path) -> bool:
    if free := try_lock(folder / "running", fcntl.LOCK_SH):
        free.close()
    return free is None


def stop_if_unused(folder: Path, wait_for_users: bool) -> None:
    users = (lock if wait_for_users else try_lock)(folder / "users", fcntl.LOCK_EX)
    if users is None:
        # If that was the keeper at work and not another user, this waits until it is done.
        lock(folder / "users", fcntl.LOCK_SH).close()
        return
    with users:
        while is_running(folder) and not (folder / "keep").exists():
            # A server that is only just starting has no pid file yet.
            with suppress(FileNotFoundError, ProcessLookupError, IndexError):
                os.kill(int((folder / "data/postmaster.pid").read_text().split()[0]), signal.SIGINT)
            time.sleep(0.01)


def main(folder: Path, running: int, account: str, command: list[str]) -> None:
    uid, _, gid = account.partition(":")
    server = subprocess.Popen(
        command,
        cwd=folder / "data",
        env={"LC_ALL": "C"},
        pass_fds=[running],
        user=int(uid) if uid else None,
        group=int(gid) if gid else None,
        extra_groups=[] if uid else None,
    )
    os.close(running)
    threading.Thread(target=stop_if_unused, args=(folder, True), daemon=True).start()
    server.wait()


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]), sys.argv[3], sys.argv[4:])

"""Installs Postgres and pgvector from conda-forge, once for each user."""

import asyncio
import fcntl
import logging
import os
from pathlib import Path

import platformdirs

from kbsync.errors import KbsyncError
from kbsync.store.keeper import lock

# A data folder opens only with the major version that made it.
PACKAGES = ["postgresql 18.*", "pgvector 0.8.*"]

log = logging.getLogger(__name__)


def postgres_programs() -> Path:
    """The folder that holds `postgres` and `initdb`."""
    # Root's server runs as another user, who cannot enter root's home.
    as_root = os.geteuid() == 0
    cache = Path("/var/cache/kbsync") if as_root else platformdirs.user_cache_path("kbsync")
    prefix = cache / "postgres-18"
    installed = prefix / "installed"
    if not installed.exists():
        umask = os.umask(0o022)
        try:
            cache.mkdir(parents=True, exist_ok=True)
            with lock(cache / "installing", fcntl.LOCK_EX):
                if not installed.exists():
                    log.info("Installing Postgres and pgvector from conda-forge into %s", prefix)
                    install(PACKAGES, prefix)
                    installed.touch()
        except Exception as error:  # Rattler's errors have no common base.
            raise KbsyncError(
                f"cannot install Postgres from conda-forge: {error}. "
                "Set DATABASE_URL to use a server of your own"
            ) from None
        finally:
            os.umask(umask)
    return prefix / "bin"


def install(packages: list[str], prefix: Path) -> None:
    import rattler

    downloads = prefix.parent / "packages"
    gateway = rattler.Gateway(cache_dir=downloads / "index")
    machine = rattler.VirtualPackage.detect()
    solving = rattler.solve(["conda-forge"], packages, gateway=gateway, virtual_packages=machine)
    records = asyncio.run(solving)
    asyncio.run(rattler.install(records, prefix, cache_dir=downloads, show_progress=False))

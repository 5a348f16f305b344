from handling.environment import environment
from handling.handlers import RunEvent, handles
from handling.secrets import secrets
from handling.storage import storage
from kbsync.steps.crawl import crawl


@handles
def handler(event: RunEvent) -> dict[str, bool]:
    return {"done": crawl(storage(), event.run, secrets(), environment().crawl_seconds)}

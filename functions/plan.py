from handling.handlers import RunEvent, handles
from handling.storage import storage
from kbsync.steps.plan import plan


@handles
def handler(event: RunEvent) -> dict[str, list[int]]:
    return {"batches": list(range(plan(storage(), event.run)))}

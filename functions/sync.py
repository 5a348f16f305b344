from handling.database import open_context
from handling.handlers import RunEvent, handles
from kbsync.steps.sync import sync


class Event(RunEvent):
    batch: int


@handles
def handler(event: Event) -> dict[str, int]:
    with open_context() as context:
        sync(context, event.run, event.batch)
    return {"synced": event.batch}

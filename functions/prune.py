from handling.database import open_context
from handling.handlers import RunEvent, handles
from kbsync.steps.prune import prune


@handles
def handler(event: RunEvent) -> dict[str, bool]:
    with open_context() as context:
        return {"pruned": prune(context, event.run)}

"""Sends a message to each receiver. A failure is retried, and never fails the sync."""

import time
from collections.abc import Callable

import msgspec

from kbsync.config import Notify, Secrets, reveal
from kbsync.errors import KbsyncError
from kbsync.notify.messages import headline, plain_message, slack_message, webhook_message
from kbsync.reports import Change, SyncReport

ATTEMPTS = 3
TIMEOUT_SECONDS = 10
MAX_WAIT_SECONDS = 10


def notify(
    settings: Notify, secrets: Secrets, report: SyncReport, changes: list[Change]
) -> list[str]:
    """Returns a note for each message that could not be delivered."""
    senders: dict[str, Callable[[str], None]] = {
        "slack": lambda url: _post(url, msgspec.json.encode(slack_message(report, changes))),
        "webhook": lambda url: _post(url, webhook_message(report, changes)),
        "sns": lambda topic: _publish(topic, headline(report), plain_message(report, changes)),
    }
    notes = []
    for name, send in senders.items():
        if receiver := getattr(settings, name):
            try:
                send(reveal(receiver, secrets))
            except KbsyncError as error:
                notes.append(f"The {name} notification was not delivered: {error}")
    return notes


def _post(url: str, body: bytes) -> None:
    """The URL is a secret, so no message quotes it."""
    import httpx

    for attempt in range(1, ATTEMPTS + 1):
        wait = 0.5 * attempt
        try:
            answer = httpx.post(
                url,
                content=body,
                headers={"Content-Type": "application/json"},
                timeout=TIMEOUT_SECONDS,
            )
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            problem = type(error).__name__
        else:
            if answer.is_success:
                return
            problem = f"it answered {answer.status_code}"
            if answer.status_code < 500 and answer.status_code not in (408, 429):
                break
            asked = answer.headers.get("Retry-After", "")
            wait = int(asked) if asked.isdecimal() else wait
        if attempt == ATTEMPTS or wait > MAX_WAIT_SECONDS:
            break
        time.sleep(wait)
    raise KbsyncError(problem)


def _publish(topic: str, subject: str, message: str) -> None:
    import boto3
    from botocore.config import Config
    from botocore.exceptions import BotoCoreError, ClientError

    retries = Config(
        retries={"mode": "standard", "total_max_attempts": ATTEMPTS},
        connect_timeout=TIMEOUT_SECONDS,
        read_timeout=TIMEOUT_SECONDS,
    )
    try:
        sns = boto3.client("sns", region_name=topic.split(":")[3], config=retries)
        sns.publish(TopicArn=topic, Subject=subject[:99], Message=message)
    except (BotoCoreError, ClientError) as error:
        raise KbsyncError(str(error)) from None

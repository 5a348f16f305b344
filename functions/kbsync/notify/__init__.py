"""Tells Slack, SNS or a webhook what a run changed."""

from kbsync.notify.delivery import notify

__all__ = ["notify"]

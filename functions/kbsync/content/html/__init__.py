"""HTML to markdown. Each module holds the rules for one kind of markup."""

from kbsync.content.html.page import check_selector, forbids_indexing, has_hash_routes, read_html

__all__ = ["check_selector", "forbids_indexing", "has_hash_routes", "read_html"]

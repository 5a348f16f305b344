"""Finds and fetches a source's pages."""

"""Finds the chunks that answer a question, or says that there are none."""

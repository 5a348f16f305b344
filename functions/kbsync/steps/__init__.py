"""The six steps of a sync. Each takes and gives little, and is safe to run twice."""

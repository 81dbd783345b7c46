"""Stored arrays: taking them in, copying them, lending them out, and where work on them runs."""

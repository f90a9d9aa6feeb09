"""Candidates for a user or an anchor: channels that are built offline, and their blend.

This imports nothing, so that `trimtab.recall` is also the home of the `trimtab recall` commands'
functions. Start at `channel.py`, `blend.py` and `storage.py`.
"""

"""The new-products programme: select, test, nurture. Start at `programme.py`."""

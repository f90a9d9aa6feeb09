"""Look into a running site: its items, its efficiency, and why a page came out as it did."""

"""Features from what a user clicked, ordered and searched for, and from items' prices."""

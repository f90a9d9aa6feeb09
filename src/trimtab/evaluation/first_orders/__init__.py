"""What a first order in a category adds to the later orders of its user."""

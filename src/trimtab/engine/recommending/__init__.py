"""A request without candidates: recall finds them, and the scene ranks them as any others."""

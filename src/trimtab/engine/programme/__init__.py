"""The new-products programme at work, and the directives by which operators overrule it."""

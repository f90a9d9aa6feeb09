"""The routes of the new-products programme."""

from trimtab.serving import programme_directives

ROUTES = programme_directives.ROUTES

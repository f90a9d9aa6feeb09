"""`trimtab programme`: a group of commands, gathered from this package's modules."""

from trimtab.cli.groups import gathered

commands = gathered(__name__, __path__, "Find the good new products fast, within a budget.")

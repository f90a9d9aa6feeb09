"""`trimtab agent`: a group of commands, gathered from this package's modules."""

from trimtab.cli.groups import gathered

commands = gathered(__name__, __path__, "Train and compare recommenders for long-term value.")

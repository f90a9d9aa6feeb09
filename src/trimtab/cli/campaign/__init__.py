"""`trimtab campaign`: a group of commands, gathered from this package's modules."""

from trimtab.cli.groups import gathered

commands = gathered(__name__, __path__, "Promise traffic: quote it, book it, deliver it.")

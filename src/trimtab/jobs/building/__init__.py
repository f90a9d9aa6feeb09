"""`trimtab build`: from a shop's raw files to a folder that recommends. Start at `build.py`."""

"""`trimtab demo --console`: a real server, visited by the simulated marketplace's users."""

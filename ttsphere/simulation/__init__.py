"""Everything that drives a solver: configuration, the time loop, output and checkpoints."""

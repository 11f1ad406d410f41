"""What ALG and DyMoS share. Each is a lever: a model patch that acts in a window of early steps."""

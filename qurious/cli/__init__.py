"""One thin module per command. Each has `add_arguments(parser)` and `run(args)`."""

"""The subcommands of mobius-explain, one module each, and the options and output that they share."""

"""One module for each subcommand. Each imports its needs only when run, so that --help answers at once."""

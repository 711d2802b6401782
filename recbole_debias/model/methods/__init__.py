"""One file a method. Each reads like its paper: scores and losses over a backbone."""

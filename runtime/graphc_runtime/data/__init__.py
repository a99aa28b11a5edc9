"""Many runs of a session as one job: over the rows of a data set, with a log and checkpoints."""

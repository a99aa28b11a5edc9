"""The families of problems that a run, a back end or an export can meet."""

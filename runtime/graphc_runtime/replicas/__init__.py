"""Running the replicas of a program: on threads, and across the ranks of an MPI job."""

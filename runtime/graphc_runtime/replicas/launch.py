"""Starting MPI. Importing mpi4py's `MPI` does that, so nothing else imports it first."""

import os
from typing import Any

from graphc_schema.diagnostics.errors import BackendError
from graphc_schema.diagnostics.runs.replicating import mpi_unusable
from graphc_schema.diagnostics.wording import counted

# Where Open MPI's and MPICH's launchers say how many processes they started.
_SIZE_VARIABLES = ("OMPI_COMM_WORLD_SIZE", "PMI_SIZE")


def mpi_module() -> Any:
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:
        reason = f"mpi4py says: {str(error).partition(chr(10))[0]}"
        fix = "install an MPI library, such as Debian's `openmpi-bin`"
        raise BackendError(mpi_unusable(reason, fix).diagnostics) from None
    return MPI


def world_communicator() -> object:
    """Under the launcher of another MPI, each process would take itself for the whole job."""
    world = mpi_module().COMM_WORLD
    for started in map(os.environ.get, _SIZE_VARIABLES):
        if world.size == 1 and started and started.isdecimal() and int(started) > 1:
            reason = f"{counted(int(started), 'rank')} were started, and none sees the others"
            fix = "use the `mpiexec` of the library that mpi4py loads"
            raise BackendError(mpi_unusable(reason, fix).diagnostics)
    return world

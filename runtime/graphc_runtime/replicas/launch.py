"""Joining an MPI job. Importing mpi4py's `MPI` starts MPI, so nothing else imports it first."""

import os
import sys

from graphc_runtime.extras import require_extra
from graphc_runtime.replicas.ranks import ALONE, Ranks
from graphc_schema.diagnostics.errors import BackendError
from graphc_schema.diagnostics.runs.replicating import mpi_unusable
from graphc_schema.diagnostics.wording import counted

# Where Open MPI's and MPICH's launchers say how many processes they started.
_SIZE_VARIABLES = ("OMPI_COMM_WORLD_SIZE", "PMI_SIZE")


def world() -> object:
    """The communicator of all that `mpiexec` has started."""
    _require_mpi()
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:
        reason = f"mpi4py says: {str(error).partition(chr(10))[0]}"
        fix = "install an MPI library, such as Debian's `openmpi-bin`"
        raise BackendError(mpi_unusable(reason, fix).diagnostics) from None
    # Under the launcher of another MPI, each process would take itself for the whole job.
    for started in map(os.environ.get, _SIZE_VARIABLES):
        if MPI.COMM_WORLD.size == 1 and started and started.isdecimal() and int(started) > 1:
            reason = f"{counted(int(started), 'rank')} were started, and none sees the others"
            fix = "use the `mpiexec` of the library that mpi4py loads"
            raise BackendError(mpi_unusable(reason, fix).diagnostics)
    return MPI.COMM_WORLD


def ranks_of(communicator: object) -> Ranks:
    """Of an mpi4py communicator, or of None."""
    if communicator is None:
        return ALONE
    # Whoever has a communicator has imported the module.
    mpi = sys.modules.get("mpi4py.MPI")
    if not (mpi and isinstance(communicator, mpi.Intracomm) and communicator):
        reason = f"the communicator, a `{type(communicator).__name__}`, is no group of ranks"
        raise BackendError(mpi_unusable(reason, "pass `mpi4py.MPI.COMM_WORLD`").diagnostics)
    _require_mpi()
    from graphc_runtime.replicas.mpi import MpiRanks

    return MpiRanks.of(communicator)


def _require_mpi() -> None:
    for module in ("mpi4py", "threadpoolctl"):
        require_extra(module, "mpi", "running under MPI")

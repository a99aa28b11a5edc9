"""Starts ranks on this machine, which talk through shared memory and the loopback interface."""

import os
import subprocess
import sys
import tempfile
from contextlib import contextmanager

from tests import ROOT
from tests.cli.harness import PATIENCE_SECONDS
from tests.needs import need

GRAPHC = [sys.executable, "-m", "graphc"]

_SETTINGS = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "OMPI_MCA_hwloc_base_binding_policy": "none",
    "OMPI_MCA_odls_base_sigkill_timeout": "0",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_btl_vader_single_copy_mechanism": "none",
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "OMPI_MCA_plm": "isolated",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
    # The ranks must divide the cores themselves, whatever `make test` has set.
    "OPENBLAS_NUM_THREADS": str(os.cpu_count()),
    "NO_COLOR": "1",
    "PYTHONPATH": os.pathsep.join(str(ROOT / at) for at in ("", "schema", "runtime")),
}


@contextmanager
def started(*arguments, cwd=None):
    # Jobs that start at once race for one folder, and a socket's path must be short.
    with (
        tempfile.TemporaryDirectory(dir="/tmp") as scratch,
        subprocess.Popen(
            [need("mpiexec"), *map(str, arguments)],
            env={**os.environ, **_SETTINGS, "TMPDIR": scratch},
            cwd=cwd,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
        ) as job,
    ):
        try:
            yield job
        finally:
            job.terminate()


def finished(job):
    stdout, stderr = job.communicate(timeout=PATIENCE_SECONDS)
    return subprocess.CompletedProcess(job.args, job.returncode, stdout, stderr)


def mpiexec(*arguments, cwd=None):
    with started(*arguments, cwd=cwd) as job:
        return finished(job)

"""A program that is ready to run, with the variables that it keeps between runs."""

from __future__ import annotations

import os
import threading
import warnings
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeAlias, cast

from graphc_runtime.arguments import Arguments, Inputs
from graphc_runtime.backends.interface import Backend, Executable, Options
from graphc_runtime.backends.journals import UpdatesInPlace
from graphc_runtime.backends.registry import backend_named, find_backend
from graphc_runtime.failures import FAILURES, as_run_error
from graphc_runtime.feeds import Feeds
from graphc_runtime.files.rows import whole
from graphc_runtime.files.state import check_owner, locked, read_state, write_state
from graphc_runtime.replicas.launch import ranks_of
from graphc_runtime.replicas.program import ReplicatedProgram
from graphc_runtime.replicas.ranks import Ranks
from graphc_runtime.timeouts import NEVER, Deadline
from graphc_runtime.variables import Variables
from graphc_schema.diagnostics.errors import InputError, RunError
from graphc_schema.diagnostics.problem import raising
from graphc_schema.diagnostics.runs.feeding import non_finite_state
from graphc_schema.diagnostics.runs.running import session_closed
from graphc_schema.diagnostics.wording import counted
from graphc_schema.ir.module import Ir
from graphc_schema.ir.tensor import Tensor
from graphc_schema.types import Array, Number
from graphc_schema.types.arrays import non_finite_values

if TYPE_CHECKING:
    from graphc_runtime.data.job import Progress

_Path: TypeAlias = str | os.PathLike[str]


class _WholeProgram:
    """A program that has one replica, or whose back end runs them all."""

    def __init__(self, executable: Executable) -> None:
        self._executable = executable
        can = isinstance(executable, UpdatesInPlace) and executable.in_place
        self.in_place = cast(UpdatesInPlace[Any], executable) if can else None

    def run(self, arguments: Sequence[Array], deadline: Deadline) -> Sequence[Array]:
        return deadline.run(self._executable.run, arguments)

    def close(self) -> None:
        self._executable.close()


def _compile(
    ir: Ir, backend: str | Backend, options: Options, ranks: Ranks
) -> _WholeProgram | ReplicatedProgram:
    # A back end that cannot run at all is reported before any fault of the replicas.
    compile = find_backend(backend, options)
    if ranks.size == 1 and (ir.target.replicas == 1 or backend_named(backend).replicates):
        return _WholeProgram(compile(ir))
    return ReplicatedProgram(ir, backend, options, ranks)


class Session:
    """Runs one build of a program, for any of its sizes. Made by `Program.session`."""

    def __init__(
        self,
        ir: Ir,
        backend: str | Backend = "numpy",
        *,
        communicator: object = None,
        **options: object,
    ) -> None:
        self._ir, self._backend = ir, ""
        self._arguments = Arguments(ir)
        self._outputs = [*enumerate(ir.output_labels)]
        self._updated = [*enumerate((x.id for x in ir.main.updates), len(self._outputs))]
        self._lock = threading.Lock()
        self._executable: _WholeProgram | ReplicatedProgram | None = None
        self._is_closed = False
        self._ranks = ranks_of(communicator)
        # Ranks tell collectives apart by their numbers, which only the same build has alike.
        checksum = zlib.crc32(str(ir).encode(errors="replace")) if self._ranks.size > 1 else 0
        self._title = f"the program {checksum:08x} on `{backend}`"
        with self._ranks.together(f"built {self._title}"):
            self._begin(backend, options)
            try:
                self._variables = Variables(ir, self._lock)
            except FAILURES as failure:
                raise as_run_error(failure) from None

    def _begin(self, backend: str | Backend, options: Options) -> None:
        self._switch_to(backend, options)

    def _switch_to(self, backend: str | Backend, options: Options) -> None:
        """Runs that are under way keep the executable that they have."""
        try:
            self._executable = _compile(self._ir, backend, options, self._ranks)
        except FAILURES as failure:
            raise as_run_error(failure) from None
        self._backend = backend if isinstance(backend, str) else self._backend

    def _expect(self, inputs: Inputs, runs: int, *, must_repeat: bool = False) -> None:
        """Is told of runs before their time starts to count. If they `must_repeat`, another process
        has to get the same bits."""

    @property
    def backend(self) -> str:
        """With `auto`, the one that it has chosen, which is empty before the first run."""
        return self._backend

    @property
    def variables(self) -> Variables:
        return self._variables

    def run(self, inputs: Feeds | None = None, *, timeout: float | None = None) -> dict[str, Array]:
        """The outputs by label. Variables change only if the run succeeds. `timeout` is in
        seconds."""
        self._expect(inputs, 1)
        if timeout is None:
            return self._run_until(inputs, NEVER)
        with Deadline(timeout) as deadline:
            return self._run_until(inputs, deadline)

    def run_each(
        self,
        each: Mapping[str, Any],
        inputs: Feeds | None = None,
        *,
        batch: int | None = None,
        epochs: int = 1,
        shuffle: bool = False,
        seed: int = 0,
        missing: Number | None = None,
        output: _Path | None = None,
        log: _Path | None = None,
        checkpoints: _Path | None = None,
        checkpoint_every: float | None = None,
        on_progress: Callable[[Progress], object] = lambda progress: None,
        timeout: float | None = None,
    ) -> dict[str, Array]:
        """A run for each batch of the rows of `each`, whose values are arrays or files. Gives the
        outputs of all runs joined, unless they go to the file `output`."""
        from graphc_runtime.data.batches import Batches, Plan
        from graphc_runtime.data.job import Job, Keeping
        from graphc_runtime.data.sources import Sources

        def place(path: _Path | None) -> Path | None:
            return None if path is None else Path(path)

        with self._ranks.together("opened the data"), raising(InputError):
            sources = Sources(each, {k: x.rank for k, x in self._ir.inputs.items()}, missing)
            feed = Batches(self, sources, inputs or {}, Plan(batch, epochs, shuffle, seed))
        keeping = Keeping(place(output), place(log), folder := place(checkpoints), checkpoint_every)
        turn = turn_at(self, Path(f"{folder}.job"), lambda: None) if folder else nullcontext()
        with turn, Job(self, feed, keeping) as job:
            for notice in job.notices():
                warnings.warn(notice, stacklevel=2)
            job.run(timeout, on_progress)
            with job.writing() as outputs:
                return {} if output else {name: whole(rows) for name, rows in outputs.items()}

    def _run_until(self, inputs: Inputs, deadline: Deadline) -> dict[str, Array]:
        with self._lock:
            outputs, updates = self._compute(inputs, deadline, keeps_updates=True)
            if updates:
                self._variables._replace(updates)
        return outputs

    def _compute(
        self, inputs: Inputs, deadline: Deadline, *, keeps_updates: bool
    ) -> tuple[dict[str, Array], dict[str, Array]]:
        """The outputs and the variables' new values. Changes nothing that cannot be undone."""
        if self._ranks.size == 1:
            executable, given = self._prepare(inputs)
        else:
            with self._ranks.together(f"began a run of {self._title}", deadline):
                executable, given = self._prepare(inputs)
        variables = self._variables
        try:
            if keeps_updates and isinstance(executable, _WholeProgram) and executable.in_place:
                with variables._in_use:
                    journals = variables._lent_to(executable.in_place)
                    run = partial(executable.in_place.run_in_place, journals=journals)
                    results = deadline.run(run, [*given, *variables._arrays.values()])
            else:
                results = executable.run([*given, *variables._settled().values()], deadline)
        except FAILURES as failure:
            raise as_run_error(failure) from None
        outputs = {label: results[at] for at, label in self._outputs}
        return outputs, {name: results[at] for at, name in self._updated}

    def _prepare(self, inputs: Inputs) -> tuple[_WholeProgram | ReplicatedProgram, list[Array]]:
        if (executable := self._executable) is None or self._is_closed:
            raise RunError(session_closed().diagnostics)
        return executable, self._arguments.of(inputs)

    def save_state(self, path: _Path, *, allow_non_finite: bool = False) -> None:
        """Writes the variables to a state file, atomically. Among ranks, the first does. Refuses to
        replace another program's state, and to save a NaN or an infinity that only a run made."""

        def write() -> None:
            with self._variables._held() as arrays:
                if not allow_non_finite:
                    self._check_finite(arrays, path)
                with raising(InputError):
                    write_state(Path(path), self._ir.name, arrays)

        self._ranks.on_first("saved the state", write)

    def _spoilt(self, arrays: Mapping[str, Array]) -> list[tuple[Tensor, list[str]]]:
        """The variables into which runs have put a NaN or an infinity."""
        spoilt = []
        for tensor in self._ir.main.updates:
            new = non_finite_values(arrays[tensor.id])
            new -= self._variables._given_non_finite[tensor.id]
            if new and (new := new - non_finite_values(tensor.data)):
                spoilt.append((tensor, sorted(new)))
        return spoilt

    def _check_finite(self, arrays: Mapping[str, Array], path: object) -> None:
        if spoilt := self._spoilt(arrays):
            (tensor, values), *others = spoilt
            fault = non_finite_state(path, tensor.id, values, len(others))
            raise RunError(fault.at(tensor.span).diagnostics)

    def load_state(
        self,
        path: _Path,
        *,
        allow_extra: bool = False,
        allow_missing: bool = False,
    ) -> list[str]:
        """Sets the variables from a state file, which may be another program's, or else changes
        none. Gives the names of those that it lacks, which stay as they are. Among ranks, the first
        reads it."""

        def read() -> dict[str, Array]:
            with raising(InputError):
                return read_state(
                    Path(path), infos, allow_extra=allow_extra, allow_missing=allow_missing
                )

        infos = self._variables._infos
        with self._lock:
            self._variables._give(loaded := self._ranks.on_first("loaded the state", read))
        return [name for name in infos if name not in loaded]

    @contextmanager
    def resume(
        self,
        path: _Path,
        *,
        allow_missing: bool = False,
        on_wait: Callable[[], object] = lambda: None,
    ) -> Iterator[list[str]]:
        """Loads this program's state file if it exists, and keeps all others who resume from it
        waiting until the block ends. Call `save_state` within."""
        with turn_at(self, Path(path), on_wait) as exists:
            yield self.load_state(path, allow_missing=allow_missing) if exists else []

    def close(self) -> None:
        """Releases the back end. The variables can still be read and saved."""
        self._is_closed = True
        if self._executable:
            self._executable.close()
        self._executable = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


@contextmanager
def turn_at(session: Session, path: Path, on_wait: Callable[[], object]) -> Iterator[bool]:
    """Keeps all others who would save a state there waiting. Gives whether there is one."""

    def take_turn() -> bool:
        with raising(InputError):
            held.enter_context(locked(path, on_wait))
            check_owner(path, session._ir.name)
        return path.exists()

    with ExitStack() as held:
        yield session._ranks.on_first("locked the state", take_turn)


def check_state_is_finite(session: Session, path: Path) -> None:
    """Raises now what `save_state` would."""
    with session._variables._held() as arrays:
        session._check_finite(arrays, path)


def run_from_initial_state(
    session: Session, inputs: Feeds | None, timeout: float | None
) -> dict[str, Array]:
    """A run that keeps no updates, so that a session can serve many independent ones."""
    session._expect(inputs, 1)
    with Deadline(timeout) as deadline:
        return session._compute(inputs, deadline, keeps_updates=False)[0]


def run_repeatedly(
    session: Session, inputs: Feeds, runs: int, timeout: float | None
) -> Iterator[dict[str, Array]]:
    """The outputs of each run. `timeout` is for all of them together, and starts with the first."""
    session._expect(inputs, runs)

    def each_run() -> Iterator[dict[str, Array]]:
        with session._ranks.together(f"prepared {counted(runs, 'run')}"):
            arrays = session._arguments.of(inputs)
        with Deadline(timeout) as deadline:
            for _ in range(runs):
                yield session._run_until(arrays, deadline)

    return each_run()

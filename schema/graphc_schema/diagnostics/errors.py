"""The exceptions that users catch."""

from collections.abc import Iterable

from graphc_schema.diagnostics.diagnostic import Diagnostic


class Error(Exception):
    """The base of every error that graphc raises. `diagnostics` says what is wrong, and where."""

    def __init__(self, diagnostics: Iterable[Diagnostic] = ()) -> None:
        self.diagnostics = list(diagnostics)
        super().__init__(self.diagnostics)

    def __str__(self) -> str:
        return "\n\n".join(map(str, self.diagnostics))


class SpecError(Error):
    """A spec or a `.gcir` file is wrong."""


class InputError(Error):
    """An input, a state file or a file to write is wrong."""


class RunError(Error):
    """A run failed. It changed no variable."""


class BackendError(Error):
    """The back end that was asked for cannot run."""


class IrError(Error, ValueError):
    """The IR was built or used against its rules."""

    def __init__(self, message: str) -> None:
        super().__init__()
        self.args = (message,)

    def __str__(self) -> str:
        return str(self.args[0])


class InternalError(IrError):
    """A fault in graphc itself."""

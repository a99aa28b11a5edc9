"""What a build has learnt from files, and whether they would still tell it the same.

A build asks the same next question as long as it has had the same answers. So asking them again in
order, up to the first difference, touches only what a new build would, and under the same `root`.
Contents are compared, never times.
"""

import hashlib
from functools import cache
from pathlib import Path
from typing import Any

from graphc.sources.files import HUB_SCHEME, Files, Question
from graphc.sources.hub import HubFile
from graphc_runtime.feeds import TableNumbers
from graphc_runtime.files.cache_entries import digest
from graphc_schema.diagnostics.errors import Error
from graphc_schema.diagnostics.span import Source
from graphc_schema.ir.formats.encoding import Json
from graphc_schema.ir.tensor import Data
from graphc_schema.reads import FileVersion


class Dependencies:
    def __init__(self, files: Files) -> None:
        self._files = files
        self._digest_of_model = cache(_digest_of_file)

    def record(self) -> Json:
        """Raises `Error` or `OSError`."""
        answers = self._files.answers
        return [
            [method, *map(str, words), self._summary(answer), _values_read(answer)]
            for (method, *words), answer in answers.items()
        ]

    def hold(self, record: Json) -> bool:
        try:
            for method, *words, summary, values in record:
                answer = self._ask((method, *words))
                if self._summary(answer) != summary:
                    return False
                if any(_digest_of_values(answer[key]) != values[key] for key in values):
                    return False
        except (Error, OSError, MemoryError):
            return False
        return True

    def _ask(self, question: Question) -> Any:
        match question:
            case "tensors", str(written), folder:
                # A download that fails is reported at a place in the spec, so the build starts it.
                if written.startswith(HUB_SCHEME) and not HubFile.parse(written).cached():
                    return None
                return self._files.tensors(written, Path(folder), None)
            case "table", str(written), folder, str(wanted):
                return self._files.table(written, Path(folder), wanted)
            case "locate", str(written), folder:
                return self._files.locate(written, Path(folder))
        method, path = question
        return getattr(self._files, str(method))(Path(path))

    def _summary(self, answer: object) -> str:
        match answer:
            case FileVersion():
                return self._digest_of_model(answer)
            case Source():
                answer = answer.text
            case TableNumbers():
                values = answer.tolist() if answer.dtype == object else digest(answer.tobytes())
                answer = answer.dtype, answer.shape, answer.dated, values
            case dict():
                # Of weights, a build knows the types, and only such values as it has read.
                answer = [(k, str(x.info if isinstance(x, Data) else x)) for k, x in answer.items()]
        return digest(str(answer).encode(errors="surrogatepass"))


def _values_read(answer: object) -> dict[str, str]:
    entries = answer.items() if isinstance(answer, dict) else ()
    return {key: _digest_of_values(x) for key, x in entries if isinstance(x, Data) and x.is_loaded}


def _digest_of_values(data: Data) -> str:
    return digest(data.array.reshape(-1).view("u1").data)


def _digest_of_file(file: FileVersion) -> str:
    # Opening a pipe could wait for ever.
    if not file.absolute.is_file():
        raise FileNotFoundError
    with file.open() as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()

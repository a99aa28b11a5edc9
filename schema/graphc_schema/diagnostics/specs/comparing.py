"""G21: comparing two versions of a program."""

from collections.abc import Iterable

from graphc_schema.diagnostics.problem import Words, problem
from graphc_schema.diagnostics.wording import did_you_mean


@problem("G2101")
def unknown_revision(revision: str, is_shallow: bool, refs: Iterable[str]) -> Words:
    refs = list(refs)
    remote = [ref for ref in refs if ref.partition("/")[2] == revision]
    near = f"did you mean `{remote[0]}`?" if remote else did_you_mean(revision, refs)
    fetch = "this clone is shallow: fetch the rest with `git fetch --unshallow`"
    return Words(
        f"there is no file or git revision `{revision}`",
        help=near or (fetch if is_shallow else None),
    )


@problem("G2102")
def not_in_revision(path: str, revision: str, reason: str, siblings: Iterable[str] = ()) -> Words:
    near = did_you_mean(path.rpartition("/")[2], siblings)
    return Words(f"cannot read `{path}` as of `{revision}`: {reason}", help=near)


@problem("G2103", "warning")
def not_versioned(path: object, revision: str) -> Words:
    return Words(
        f"git does not keep `{path}`, so `{revision}` is built with the file as it is now",
        help="a change to it does not show: commit it, or compare `.gcir` files",
    )


@problem("G2104")
def git_failed(revision: str, reason: str) -> Words:
    return Words(f"`{revision}` is no file, and git cannot read it as a revision: {reason}")


@problem("G2105")
def no_file_to_compare(old: str, new: str) -> Words:
    return Words(
        f"neither `{old}` nor `{new}` is a file",
        help="name the spec too, as in `graphc diff main model.yaml` or `v1..v2 model.yaml`",
    )

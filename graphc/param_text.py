"""What `--set` hands to the compiler."""


class ParamText(str):
    """A param's value from the command line, which is read according to the param's default."""

    __slots__ = ()

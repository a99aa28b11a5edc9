"""The exception classes. Poplar's do not derive from PopART's."""


class popart_exception(Exception):
    pass


class popart_internal_exception(popart_exception):
    pass


class popart_runtime_error(popart_exception):
    pass


class poplibs_exception(Exception):
    pass


class poplar_exception(Exception):
    pass


class poplar_runtime_error(poplar_exception):
    pass


class OutOfMemoryException(popart_exception):
    def getSummaryReport(self):
        return "Memory Usage:\n  Tile 0: more than it has"

    def getProfilePath(self):
        return ""

"""Session options. Like any class bound from C++, they take no new attribute and no other type."""

import enum

VirtualGraphMode = enum.Enum("VirtualGraphMode", "Off Manual Auto ExecutionPhases")
TensorStorage = enum.Enum("TensorStorage", "OnChip OffChip")


class TensorLocation:
    def __init__(self, storage=TensorStorage.OnChip):
        if not isinstance(storage, TensorStorage):
            raise TypeError("TensorLocation takes a TensorStorage")
        self.storage = storage

    def __repr__(self):
        return self.storage.name


class _Fields:
    def __init__(self, **defaults):
        vars(self).update(defaults)

    def __setattr__(self, name, value):
        expected = type(getattr(self, name))
        if not isinstance(value, expected):
            raise TypeError(f"{name} takes {expected.__name__}, not {type(value).__name__}")
        vars(self)[name] = value

    def __repr__(self):
        return repr(vars(self))


class SessionOptions(_Fields):
    def __init__(self):
        super().__init__(
            cachePath="session_cache",
            compileEngine=True,
            constantWeights=True,
            delayVarUpdates=True,
            enableEngineCaching=False,
            enableFloatingPointChecks=False,
            enableOutlining=True,
            enablePipelining=False,
            enablePrefetchDatastreams=True,
            enableReplicatedGraphs=False,
            enableStochasticRounding=False,
            engineOptions={},
            convolutionOptions={},
            matmulOptions={},
            reportOptions={},
            executionPhaseSettings=_Fields(phases=1, stages=2),
            partialsTypeMatMuls="",
            replicatedGraphCount=1,
            tensorLocationSettingsOverride={},
            virtualGraphMode=VirtualGraphMode.Off,
        )


class InputShapeInfo:
    """Always empty: the model must give every shape."""


class Patterns:
    """Always the default set."""


def replicas(options):
    return options.replicatedGraphCount if options.enableReplicatedGraphs else 1

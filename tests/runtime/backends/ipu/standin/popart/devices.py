"""Finding, attaching and releasing devices."""

import enum

from . import faults
from .errors import popart_exception

DeviceType = enum.Enum("DeviceType", "IpuModel Cpu Ipu OfflineIpu Sim")
DeviceConnectionType = enum.Enum("DeviceConnectionType", "Always OnDemand Never")
DeviceSelectionCriterion = enum.Enum("DeviceSelectionCriterion", "First Random")
SyncPattern = enum.Enum("SyncPattern", "Full SinglePipeline ReplicaAndLadder")

_TILES = 1472
_held = set()


def _unclaimed():
    return faults.free_ipus() - sum(device.numIpus for device in _held)


class DeviceInfo:
    def __init__(self, kind, ipus, tiles=_TILES, connection=DeviceConnectionType.Always):
        self.type = kind
        self.numIpus = ipus
        self.tilesPerIpu = self.tilesPerIPU = tiles
        self.connectionType = connection
        self.ipuVersion = "ipu2"
        self.id = 0
        self.isAttached = False

    def attach(self):
        if self.isAttached:
            return True
        if self.type is DeviceType.OfflineIpu:
            raise popart_exception("Cannot attach to offline device")
        if self.type is DeviceType.Ipu:
            if self.numIpus > _unclaimed():
                return False
            _held.add(self)
        self.isAttached = True
        faults.record("attach", device=self.type.name, ipus=self.numIpus)
        return True

    def tryAttachUntilTimeout(self):
        return self.attach()

    def detach(self):
        if self.isAttached:
            self.isAttached = False
            _held.discard(self)
            faults.record("detach", device=self.type.name, ipus=self.numIpus)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.detach()


class DeviceManager:
    def enumerateDevices(
        self,
        pattern=SyncPattern.Full,
        numIpus=1,
        deviceType=DeviceType.Ipu,
        connectionType=DeviceConnectionType.Always,
        tilesPerIPU=0,
    ):
        count = faults.free_ipus() // numIpus if deviceType is DeviceType.Ipu else 0
        return [DeviceInfo(deviceType, numIpus, connection=connectionType) for _ in range(count)]

    def tryAcquireAvailableDevice(
        self,
        numIpus=1,
        tilesPerIpu=0,
        pattern=SyncPattern.Full,
        connectionType=DeviceConnectionType.Always,
        selectionCriterion=DeviceSelectionCriterion.First,
    ):
        if numIpus & (numIpus - 1):
            raise popart_exception(f"The number of IPUs must be a power of two, not {numIpus}")
        if connectionType is DeviceConnectionType.Never:
            raise popart_exception("Hardware cannot be acquired with DeviceConnectionType.Never")
        for device in self.enumerateDevices(pattern, numIpus, DeviceType.Ipu, connectionType):
            fits = tilesPerIpu in (0, device.tilesPerIpu)
            if fits and (connectionType is DeviceConnectionType.OnDemand or device.attach()):
                return device
        return None

    def acquireAvailableDevice(
        self,
        numIpus=1,
        tilesPerIpu=0,
        pattern=SyncPattern.Full,
        connectionType=DeviceConnectionType.Always,
        selectionCriterion=DeviceSelectionCriterion.First,
    ):
        device = self.tryAcquireAvailableDevice(
            numIpus, tilesPerIpu, pattern, connectionType, selectionCriterion
        )
        if device is None:
            raise popart_exception(f"Failed to acquire device with {numIpus} IPUs.")
        return device

    def setOnDemandAttachTimeout(self, attachTimeout):
        """Nothing here ever waits for a device."""

    def createCpuDevice(self):
        return DeviceInfo(DeviceType.Cpu, 1, 1)

    def createIpuModelDevice(self, options, /):
        return DeviceInfo(DeviceType.IpuModel, *_size(options))

    def createOfflineIPUDevice(self, opts):
        return DeviceInfo(DeviceType.OfflineIpu, *_size(opts), DeviceConnectionType.Never)


def _size(options):
    # A key that is spelled otherwise is passed over in silence.
    return int(options.get("numIPUs", 1)), int(options.get("tilesPerIPU", _TILES))

package host

import (
	"cmp"
	"slices"

	infrav1 "github.com/hostlab/cluster-api-provider-hostlab/api/v1beta1"
	"github.com/hostlab/cluster-api-provider-hostlab/internal/agent/protocol"
)

// Inspection returns what an agent found, as a status has it.
func Inspection(found protocol.Inventory) *infrav1.Inspection {
	in := &infrav1.Inspection{CPUs: int32(found.CPUs), Memory: size(found.MemoryBytes)}
	for _, mac := range found.MACs[:min(len(found.MACs), maxItems)] {
		in.NICs = append(in.NICs, infrav1.HostNIC{MACAddress: clip(mac, maxText)})
	}
	for _, disk := range found.Disks[:min(len(found.Disks), maxItems)] {
		in.Disks = append(in.Disks, infrav1.HostDisk{
			Model: clip(disk.Model, maxText), Serial: clip(disk.Serial, maxText), Size: size(disk.Bytes),
			WWN: clip(disk.WWN, maxText), Path: clip(disk.Path, maxText), Transport: clip(string(disk.Transport), maxText),
		})
	}
	return in
}

// merge fills in what the BMC does not know. The disks are those that Linux sees, since hints are matched against them.
func merge(hardware *infrav1.Hardware, in *infrav1.Inspection) {
	if in == nil {
		return
	}
	hardware.CPUs, hardware.Memory, hardware.Disks = cmp.Or(hardware.CPUs, in.CPUs), cmp.Or(hardware.Memory, in.Memory), in.Disks
	for _, nic := range in.NICs {
		if !slices.Contains(hardware.NICs, nic) && len(hardware.NICs) < maxItems {
			hardware.NICs = append(hardware.NICs, nic)
		}
	}
}

package agent

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/hostlab/cluster-api-provider-hostlab/internal/agent/protocol"
	"github.com/hostlab/cluster-api-provider-hostlab/internal/disk"
)

// folder is one in sysfs, where a file that is missing or unreadable means that the device has no such attribute.
type folder string

func (f folder) text(name string) string {
	content, _ := os.ReadFile(filepath.Join(string(f), name))
	return strings.Trim(string(content), " \t\n\x00")
}

func (f folder) number(name string) int64 {
	n, _ := strconv.ParseInt(f.text(name), 10, 64)
	return n
}

func (f folder) glob(pattern string) []string {
	names, _ := filepath.Glob(filepath.Join(string(f), pattern)) // The patterns are constant and sound.
	return names
}

func (a *Agent) inspect() protocol.Inventory {
	root := folder(a.Root)
	in := protocol.Inventory{CPUs: len(root.glob("sys/devices/system/cpu/cpu[0-9]*"))}
	// Dell's BMCs report a serial number that is one of the dotted parts of the board's.
	in.Identities = slices.DeleteFunc(append(
		[]string{root.text("sys/class/dmi/id/product_serial"), root.text("sys/class/dmi/id/product_uuid")},
		strings.Split(root.text("sys/class/dmi/id/board_serial"), ".")...,
	), func(id string) bool { return id == "" })
	var kibibytes int64
	if _, err := fmt.Sscanf(root.text("proc/meminfo"), "MemTotal: %d", &kibibytes); err == nil {
		in.MemoryBytes = kibibytes << 10
	}
	for _, nic := range a.nics() {
		in.MACs = append(in.MACs, nic.text("address"))
	}
	for _, device := range root.glob("sys/block/*/device") {
		d := describe(filepath.Dir(device))
		if d.Bytes == 0 || strings.HasPrefix(d.Name, "sr") || mmcArea.MatchString(d.Name) {
			continue
		}
		if d.Barred() == "" {
			var err error
			d.Stamp, err = a.stamp(d)
			d.Unreadable, d.LaterStamp = err != nil, errors.Is(err, disk.ErrLaterStamp)
		}
		in.Disks = append(in.Disks, d)
	}
	return in
}

func (a *Agent) nics() (nics []folder) {
	for _, device := range folder(a.Root).glob("sys/class/net/*/device") {
		nics = append(nics, folder(filepath.Dir(device)))
	}
	return nics
}

func (a *Agent) open(d protocol.Disk, flag int) (*disk.Device, error) {
	return disk.Open(filepath.Join(a.Root, "dev", d.Name), flag, d.SectorSize)
}

func (a *Agent) stamp(d protocol.Disk) (protocol.Stamp, error) {
	device, err := a.open(d, os.O_RDONLY)
	if err != nil {
		return protocol.Stamp{}, err
	}
	defer device.Close()
	return device.Stamp()
}

func describe(link string) protocol.Disk {
	f := folder(link)
	place, _ := filepath.EvalSymlinks(link) // A disk that has just gone gets the transport Other.
	_, place, _ = strings.Cut(place, "/sys/devices")
	d := protocol.Disk{
		DiskID: protocol.DiskID{
			Serial: cmp.Or(f.text("serial"), f.text("device/serial"), unitSerial(f)),
			WWN:    cmp.Or(f.text("wwid"), f.text("device/wwid")),
		},
		Name:       filepath.Base(link),
		Path:       pathOf(f, place),
		Model:      f.text("device/model"),
		Bytes:      f.number("size") * 512,
		SectorSize: f.number("queue/logical_block_size"),
		Transport:  protocol.Other,
		Removable:  f.number("removable") != 0 || f.number("ro") != 0,
	}
	for _, known := range transports {
		if known.place.MatchString(place) {
			d.Transport = known.transport
			break
		}
	}
	return d
}

// unitSerial reads SCSI's Unit Serial Number page, which has a header of four bytes.
func unitSerial(f folder) string {
	page, _ := os.ReadFile(filepath.Join(string(f), "device/vpd_pg80"))
	return strings.Trim(string(page[min(len(page), 4):]), " \x00")
}

// transports go by a disk's place under /sys/devices. The first match counts.
var transports = []struct {
	place     *regexp.Regexp
	transport protocol.Transport
}{
	{regexp.MustCompile(`/usb\d+/`), protocol.USB},
	{regexp.MustCompile(`/(rport-[^/]+|session\d+|nvme-fabrics)/`), protocol.SAN},
	{regexp.MustCompile(`^/virtual/`), protocol.Other},
	{regexp.MustCompile(`/nvme/`), protocol.NVMe},
	{regexp.MustCompile(`/ata\d+/`), protocol.SATA},
	{regexp.MustCompile(`/pci.*/host\d+/`), protocol.SCSI},
	{regexp.MustCompile(`/virtio\d+/`), protocol.Virtio},
	{regexp.MustCompile(`/mmc_host/`), protocol.MMC},
}

var (
	mmcArea     = regexp.MustCompile(`^mmcblk\d+(boot|gp)`)
	pciAddress  = regexp.MustCompile(`^.*/([0-9a-f]{4,}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7])/`)
	scsiAddress = regexp.MustCompile(`/\d+(:\d+:\d+:\d+)/block/`)
)

// pathOf says where a disk is plugged in, without the numbers that the kernel gives out in the order of discovery.
func pathOf(f folder, place string) string {
	pci := pciAddress.FindStringSubmatch(place)
	if pci == nil {
		return ""
	}
	path := "pci-" + pci[1]
	device, _ := filepath.EvalSymlinks(filepath.Join(string(f), "device"))
	if ports := folder(device).glob("../../../ata_port/ata*"); len(ports) == 1 {
		return path + "-ata-" + folder(ports[0]).text("port_no")
	}
	if scsi := scsiAddress.FindStringSubmatch(place); scsi != nil {
		return path + "-scsi-0" + scsi[1]
	}
	if namespace := f.text("nsid"); namespace != "" {
		return path + "-nvme-" + namespace
	}
	return path
}

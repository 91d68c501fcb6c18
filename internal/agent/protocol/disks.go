package protocol

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// Reserve is the room at the end of a disk that an install takes besides its image.
const Reserve = 34 << 20

// Transport is how a disk is attached.
type Transport string

// The transports. The virtual media of a BMC is USB.
const (
	NVMe   Transport = "NVMe"
	SATA   Transport = "SATA"
	SCSI   Transport = "SCSI"
	Virtio Transport = "Virtio"
	MMC    Transport = "MMC"
	USB    Transport = "USB"
	SAN    Transport = "SAN"
	Other  Transport = "Other"
)

// DiskID names a disk in a way that does not change from boot to boot.
type DiskID struct {
	Serial string `json:"serial,omitempty"`
	WWN    string `json:"wwn,omitempty"`
}

func (id DiskID) String() string { return cmp.Or(id.Serial, id.WWN, "with no serial or WWN") }

// Disk is a block device.
type Disk struct {
	DiskID
	// Name is the kernel's, which may differ at the next boot.
	Name       string    `json:"name"`
	Path       string    `json:"path,omitempty"`
	Model      string    `json:"model,omitempty"`
	Bytes      int64     `json:"bytes"`
	SectorSize int64     `json:"sectorSize"`
	Transport  Transport `json:"transport"`
	// Removable includes read-only.
	Removable bool  `json:"removable,omitempty"`
	Stamp     Stamp `json:"stamp,omitzero"`
	// Unreadable is true if the stamp could not be looked for, or not be understood.
	Unreadable bool `json:"unreadable,omitempty"`
	// LaterStamp is true if the disk is Unreadable because a later release stamped it.
	LaterStamp bool `json:"laterStamp,omitempty"`
}

// Barred says why the disk is never written. It is empty if it may be.
func (d Disk) Barred() string {
	switch {
	case !slices.Contains([]Transport{NVMe, SATA, SCSI, Virtio, MMC}, d.Transport):
		return "not local"
	case d.Removable:
		return "removable or read-only"
	case d.LaterStamp:
		return "stamped by a later release: use that release, or zero the disk's last 2 MiB"
	case d.Unreadable:
		return "unreadable"
	case d.DiskID == DiskID{}:
		return "cannot be named"
	case d.Bytes <= Reserve:
		return "too small"
	}
	return ""
}

func (d Disk) String() string {
	facts := []string{fmt.Sprintf("%d MiB", d.Bytes>>20), string(d.Transport), d.Model, d.Path, d.Barred()}
	return fmt.Sprintf("%s (%s)", d.DiskID, strings.Join(slices.DeleteFunc(facts, func(fact string) bool { return fact == "" }), ", "))
}

// Hints narrow the choice of a root disk. All that are set must hold.
type Hints struct {
	Serial, WWN, Path string
	// Model may be any part of the model.
	Model              string
	MinBytes, MaxBytes int64
}

func (h Hints) match(d Disk) bool {
	same := func(hint, value string) bool {
		return hint == "" || (value != "" && strings.EqualFold(strings.TrimSpace(hint), value))
	}
	return same(h.Serial, d.Serial) && same(bareWWN(h.WWN), bareWWN(d.WWN)) &&
		same(strings.TrimPrefix(h.Path, "/dev/disk/by-path/"), d.Path) &&
		strings.Contains(strings.ToLower(d.Model), strings.ToLower(strings.TrimSpace(h.Model))) &&
		d.Bytes >= h.MinBytes && (h.MaxBytes == 0 || d.Bytes <= h.MaxBytes)
}

// bareWWN drops the prefixes, in which lsblk, udev and the kernel differ.
func bareWWN(wwn string) string {
	bare := strings.ToLower(strings.TrimSpace(wwn))
	for _, prefix := range []string{"wwn-", "0x", "naa.", "eui."} {
		bare = strings.TrimPrefix(bare, prefix)
	}
	return cmp.Or(bare, wwn)
}

// Choose returns the root disk for an image. Hints must match exactly one disk. With none, it is the last root
// disk or no disk. If there was no last either, it is the first of those that hold the image, in this order:
// one that is as hostlab left it, the smaller, the lower serial, the lower WWN.
func Choose(disks []Disk, hints Hints, last DiskID, imageBytes int64) (Disk, error) {
	hinted := hints != Hints{}
	fits := func(d Disk) bool { return d.Bytes >= imageBytes+Reserve }
	found := slices.DeleteFunc(slices.Clone(disks), func(d Disk) bool {
		return d.Barred() != "" || !hints.match(d) || (!hinted && !fits(d))
	})
	switch {
	case !hinted && last != DiskID{}:
		if found = slices.DeleteFunc(found, func(d Disk) bool { return d.DiskID != last }); len(found) == 0 {
			return Disk{}, refuse(disks, "disk %s, the last root disk, is missing, cannot be written or lacks the %d MiB that the image needs, "+
				"and only a hint leads to another", last, (imageBytes+Reserve)>>20)
		}
	case !hinted && slices.ContainsFunc(disks, func(d Disk) bool { return d.Unreadable }):
		return Disk{}, refuse(disks, "a local disk is unreadable and may be the root disk, so only a hint leads to another")
	case !hinted && len(found) == 0:
		return Disk{}, refuse(disks, "no local disk has the %d MiB that the image needs", (imageBytes+Reserve)>>20)
	case hinted && len(found) != 1:
		return Disk{}, refuse(disks, "the hints match %d local disks, and must match one", len(found))
	case !fits(found[0]):
		return Disk{}, refuse(disks, "disk %s lacks the %d MiB that the image needs", found[0].DiskID, (imageBytes+Reserve)>>20)
	}
	unstamped := func(d Disk) int {
		if d.Stamp == (Stamp{}) || d.Stamp.Used {
			return 1
		}
		return 0
	}
	first := slices.MinFunc(found, func(a, b Disk) int {
		return cmp.Or(unstamped(a)-unstamped(b), cmp.Compare(a.Bytes, b.Bytes), cmp.Compare(a.Serial, b.Serial), cmp.Compare(a.WWN, b.WWN))
	})
	return Find(disks, first.DiskID)
}

// Find returns the one disk that has an ID, if it may be written.
func Find(disks []Disk, id DiskID) (Disk, error) {
	found := slices.DeleteFunc(slices.Clone(disks), func(d Disk) bool { return d.DiskID != id })
	if len(found) != 1 {
		return Disk{}, refuse(disks, "%d disks are named %s, and one must be", len(found), id)
	}
	if why := found[0].Barred(); why != "" {
		return Disk{}, refuse(disks, "disk %s is never written: %s", id, why)
	}
	return found[0], nil
}

func refuse(disks []Disk, format string, args ...any) error {
	const most = 32
	var texts []string
	for _, d := range disks[:min(len(disks), most)] {
		texts = append(texts, d.String())
	}
	if len(disks) > most {
		texts = append(texts, fmt.Sprintf("and %d more", len(disks)-most))
	}
	return fmt.Errorf("%s; the disks are: %s", fmt.Sprintf(format, args...), cmp.Or(strings.Join(texts, ", "), "none"))
}

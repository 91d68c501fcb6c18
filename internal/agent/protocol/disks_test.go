package protocol

import (
	"slices"
	"testing"

	. "github.com/onsi/gomega"
)

func TestChoosesTheSameRootDiskInAnyOrderOrNone(t *testing.T) {
	disk := func(serial string, gibibytes int64, transport Transport) Disk {
		return Disk{DiskID: DiskID{Serial: serial}, Bytes: gibibytes << 30, Transport: transport, Model: "Model " + serial, Path: "pci-" + serial}
	}
	a, b, big, tiny := disk("A", 100, SATA), disk("B", 100, NVMe), disk("BIG", 900, SCSI), disk("TINY", 2, SATA)
	big.WWN = "naa.5000c500a1b2c3d4"
	stamped, card, broken := big, disk("CARD", 8, SCSI), disk("BROKEN", 8, SATA)
	stamped.Stamp, card.Removable, broken.Unreadable = Stamp{Action: CleanMetadata}, true, true
	barred := []Disk{disk("STICK", 8, USB), disk("LUN", 8, SAN), disk("ODD", 8, Other), disk("", 8, SATA), card, broken}
	all := append([]Disk{a, b, big, tiny}, barred...)
	readable := slices.DeleteFunc(slices.Clone(all), func(d Disk) bool { return d.Unreadable })
	reused := stamped
	reused.Stamp.Used = true
	later := a
	later.Unreadable, later.LaterStamp = true, true

	for name, c := range map[string]struct {
		disks         []Disk
		hints         Hints
		last          DiskID
		want, refusal string
	}{
		"the smallest that fits, then the lowest serial": {disks: readable, want: "A"},
		"no first choice beside an unreadable disk":      {disks: all, refusal: "a local disk is unreadable"},
		"a reused disk counts as any other":              {disks: []Disk{a, reused}, want: "A"},
		"the last root disk before any other":            {disks: []Disk{a, b, stamped, broken}, last: b.DiskID, want: "B"},
		"the last root disk is missing":                  {disks: []Disk{a}, last: b.DiskID, refusal: "disk B, the last root disk"},
		"the last root disk is unreadable":               {disks: all, last: broken.DiskID, refusal: "only a hint"},
		"the last root disk is too small":                {disks: readable, last: tiny.DiskID, refusal: "only a hint"},
		"a hint before the last root disk":               {disks: all, hints: Hints{Serial: "A"}, last: b.DiskID, want: "A"},
		"a stamped disk before a smaller":                {disks: []Disk{a, stamped}, want: "BIG"},
		"no disk that may be written":                    {disks: barred[:len(barred)-1], refusal: "STICK (8192 MiB, USB, Model STICK, pci-STICK, not local)"},
		"no disk at all":                                 {refusal: "the disks are: none"},
		"a serial as typed":                              {disks: all, hints: Hints{Serial: " b\n"}, want: "B"},
		"a WWN as lsblk shows it":                        {disks: all, hints: Hints{WWN: "0x5000C500A1B2C3D4"}, want: "BIG"},
		"a path as udev shows it":                        {disks: all, hints: Hints{Path: "/dev/disk/by-path/pci-B"}, want: "B"},
		"part of a model":                                {disks: all, hints: Hints{Model: "big"}, want: "BIG"},
		"a least size":                                   {disks: all, hints: Hints{MinBytes: 101 << 30}, want: "BIG"},
		"part of a serial":                               {disks: all, hints: Hints{Serial: "BI"}, refusal: "match 0 local disks"},
		"a blank serial":                                 {disks: []Disk{a}, hints: Hints{Serial: " "}, refusal: "match 0 local disks"},
		"a WWN that is only a prefix":                    {disks: []Disk{a}, hints: Hints{WWN: "0x"}, refusal: "match 0 local disks"},
		"hints that contradict each other":               {disks: all, hints: Hints{Serial: "A", Model: "big"}, refusal: "match 0 local disks"},
		"hints that match several":                       {disks: all, hints: Hints{MaxBytes: 100 << 30}, refusal: "match 3 local disks"},
		"a hint at a SAN disk":                           {disks: all, hints: Hints{Serial: "LUN"}, refusal: "match 0 local disks"},
		"a hint at too small a disk":                     {disks: all, hints: Hints{Serial: "TINY"}, refusal: "lacks the 3106 MiB"},
		"a hint at a later release's disk":               {disks: []Disk{later}, hints: Hints{Serial: "A"}, refusal: "stamped by a later release"},
		"two disks with one name":                        {disks: []Disk{a, a}, refusal: "2 disks are named A"},
	} {
		t.Run(name, func(t *testing.T) {
			g := NewWithT(t)
			disks := slices.Clone(c.disks)
			for range 2 {
				got, err := Choose(disks, c.hints, c.last, 3<<30)
				g.Expect(got.Serial).To(Equal(c.want))
				if c.refusal != "" {
					g.Expect(err).To(MatchError(ContainSubstring(c.refusal)))
				}
				slices.Reverse(disks)
			}
		})
	}
}

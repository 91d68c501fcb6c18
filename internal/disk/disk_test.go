package disk_test

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/hostlab/cluster-api-provider-hostlab/internal/agent/agenttest"
	"github.com/hostlab/cluster-api-provider-hostlab/internal/agent/protocol"
	"github.com/hostlab/cluster-api-provider-hostlab/internal/disk"
)

const (
	mebibyte = 1 << 20
	// size is no whole number of MiB, as with real disks.
	size   = 48*mebibyte + 7*512
	secret = "the bootstrap token"
)

var installed = protocol.Stamp{Action: protocol.Install, ID: "one"}

type fixture struct {
	*WithT
	*disk.Device
	t    *testing.T
	path string
}

func dirtyDisk(t *testing.T, sectorSize int64) fixture {
	f := fixture{WithT: NewWithT(t), t: t, path: filepath.Join(t.TempDir(), "disk")}
	f.Expect(os.WriteFile(f.path, bytes.Repeat([]byte("old data"), size/8), 0o600)).To(Succeed())
	var err error
	f.Device, err = disk.Open(f.path, os.O_RDWR, sectorSize)
	f.Expect(err).NotTo(HaveOccurred())
	t.Cleanup(func() { f.Close() })
	return f
}

func (f fixture) encode(image []byte) []byte {
	var stream bytes.Buffer
	f.Expect(protocol.WriteImage(&stream, bytes.NewReader(image), int64(len(image)))).To(Succeed())
	return stream.Bytes()
}

func (f fixture) install(stream []byte) error {
	return f.Install(f.t.Context(), bytes.NewReader(stream), []byte(secret), installed, func(string, int64, int64) {})
}

func (f fixture) content() []byte {
	content, err := os.ReadFile(f.path)
	f.Expect(err).NotTo(HaveOccurred())
	return content
}

func (f fixture) sfdisk(input string, args ...string) []byte {
	cmd := exec.CommandContext(f.t.Context(), "/sbin/sfdisk", append(args, "--no-tell-kernel", f.path)...)
	var warnings strings.Builder
	cmd.Stdin, cmd.Stderr = strings.NewReader(input), &warnings
	out, err := cmd.Output()
	f.Expect(err).NotTo(HaveOccurred(), "%s", &warnings)
	f.Expect(warnings.String()).To(BeEmpty(), "sfdisk warns of a damaged or misplaced table")
	return out
}

type partition struct{ Start, Size int }

func (f fixture) partitions() []partition {
	var listing struct {
		PartitionTable struct{ Partitions []partition }
	}
	f.Expect(json.Unmarshal(f.sfdisk("", "--json"), &listing)).To(Succeed())
	return listing.PartitionTable.Partitions
}

func TestAnInstallHasTheImageAConfigPartitionAndRoomToGrow(t *testing.T) {
	for _, label := range []string{"gpt", "dos"} {
		t.Run(label, func(t *testing.T) {
			f, image := dirtyDisk(t, 512), agenttest.Image(t, label)
			f.Expect(f.install(f.encode(image))).To(Succeed())
			content := f.content()
			f.Expect(content[:440]).To(Equal(image[:440]))
			f.Expect(bytes.Equal(content[mebibyte:7*mebibyte], image[mebibyte:7*mebibyte])).To(BeTrue(), "the zeros of the image are written too")
			config := partition{15 << 11, 32 << 11}
			f.Expect(f.partitions()).To(Equal([]partition{{2048, 12288}, config}))
			f.Expect(string(content[config.Start*512:][:100])).To(HavePrefix(secret + "\x00"))

			f.sfdisk(", +\n", "-N", "1")
			f.Expect(f.partitions()).To(Equal([]partition{{2048, config.Start - 2048}, config}))
			f.Expect(f.Stamp()).To(Equal(installed))
		})
	}
}

func TestAnInstallThatFailsMidwayLeavesNoStampAndNothingToBoot(t *testing.T) {
	for want, spoil := range map[string]func([]byte) []byte{
		"unexpected EOF":     func(stream []byte) []byte { return stream[:5*mebibyte/2] },
		"does not read back": func(stream []byte) []byte { stream[3*mebibyte/2]++; return stream },
	} {
		t.Run(want, func(t *testing.T) {
			f := dirtyDisk(t, 512)
			stream := f.encode(agenttest.Image(t, "gpt"))
			f.Expect(f.install(stream)).To(Succeed())
			f.Expect(f.install(spoil(slices.Clone(stream)))).To(MatchError(ContainSubstring(want)))
			f.Expect(f.Stamp()).To(BeZero())
			content := f.content()
			f.Expect(protocol.IsZero(content[:mebibyte]) && protocol.IsZero(content[size-mebibyte:])).To(BeTrue())
		})
	}
}

func TestAnImageThatCannotBootFromTheDiskIsRefusedBeforeAnyWrite(t *testing.T) {
	gpt := agenttest.Image(t, "gpt")
	for want, c := range map[string]struct {
		image      []byte
		sectorSize int64
	}{
		"no partition table":    {make([]byte, mebibyte), 512},
		"sectors of 4096 bytes": {gpt, 4096},
		"has room for 15":       {slices.Concat(gpt, gpt), 512},
	} {
		t.Run(want, func(t *testing.T) {
			f := dirtyDisk(t, c.sectorSize)
			f.Expect(f.install(f.encode(c.image))).To(MatchError(ContainSubstring(want)))
			f.Expect(agenttest.Disk(f.path).Untouched()).To(BeTrue())
		})
	}
}

func TestCleaningLeavesNoBootstrapDataAndAStampThatShowsLaterUse(t *testing.T) {
	for _, action := range []protocol.Action{protocol.CleanMetadata, protocol.CleanFull} {
		t.Run(string(action), func(t *testing.T) {
			f, image := dirtyDisk(t, 512), agenttest.Image(t, "gpt")
			f.Expect(f.install(f.encode(image))).To(Succeed())
			cleaned := protocol.Stamp{Action: action, ID: "one"}
			f.Expect(f.Clean(t.Context(), cleaned, func(string, int64, int64) {})).To(Succeed())
			for _, trace := range []string{secret, "EFI PART", string(image[mebibyte:][:64])} {
				f.Expect(agenttest.Disk(f.path).Holds(trace)).To(BeFalse(), "%q", trace)
			}
			f.Expect(agenttest.Disk(f.path).Holds("old data")).To(Equal(action == protocol.CleanMetadata))
			f.Expect(f.Stamp()).To(Equal(cleaned))
			f.sfdisk("label: dos\n,\n")
			f.Expect(f.Stamp()).To(Equal(protocol.Stamp{Action: action, ID: "one", Used: true}))
		})
	}
}

func TestOwnWritesNeverMakeACleanedDiskLookUsed(t *testing.T) {
	f, cleaned := dirtyDisk(t, 512), protocol.Stamp{Action: protocol.CleanFull, ID: "one"}
	var phases []string
	// This is what the next boot would find after a power cut.
	look := func(phase string, _, _ int64) {
		phases = append(phases, phase)
		f.Expect(f.Stamp()).To(HaveField("Used", false), phase)
	}
	f.Expect(f.Clean(t.Context(), cleaned, look)).To(Succeed())
	f.Expect(f.Install(t.Context(), bytes.NewReader(f.encode(agenttest.Image(t, "gpt"))), []byte(secret), installed, look)).To(Succeed())
	f.Expect(f.Clean(t.Context(), cleaned, look)).To(Succeed())
	f.Expect(phases).To(ContainElements("erasing", "writing", "verifying"))
}

// stampAt is the start of the last whole MiB.
const stampAt = 47 * mebibyte

func stampBlock(text string) []byte { return append([]byte(text), make([]byte, 4096-len(text))...) }

// Disks keep these bytes, so no release may change them.
func TestTheStampIsStable(t *testing.T) {
	f := dirtyDisk(t, 512)
	f.Expect(f.Clean(t.Context(), protocol.Stamp{Action: protocol.CleanMetadata, ID: "one"}, func(string, int64, int64) {})).To(Succeed())
	f.Expect(f.content()[stampAt:][:4096]).To(Equal(stampBlock("hostlab stamp 1\n" + `{"action":"Metadata","id":"one"}`)))
}

func TestALaterReleasesStampIsNotTakenForNone(t *testing.T) {
	f := dirtyDisk(t, 512)
	file, err := os.OpenFile(f.path, os.O_WRONLY, 0)
	f.Expect(err).NotTo(HaveOccurred())
	defer file.Close()
	read := func(text string) (protocol.Stamp, error) {
		f.Expect(file.WriteAt(stampBlock(text), stampAt)).To(Equal(4096))
		return f.Stamp()
	}
	f.Expect(read("hostlab stamp 1\n" + `{"action":"Install","id":"one"}`)).To(Equal(installed))
	f.Expect(read("hostlab stamp 1\n" + `{"action":"Full","id":"one"}`)).To(Equal(protocol.Stamp{Action: protocol.CleanFull, ID: "one", Used: true}))
	for _, text := range []string{
		"hostlab stamp 2\n" + `{"action":"Install","id":"one"}`,
		"hostlab stamp 10\n",
		"hostlab stamp 1\n" + `{"action":"Mirror","id":"one"}`,
	} {
		_, err = read(text)
		f.Expect(err).To(MatchError(disk.ErrLaterStamp), text)
	}
}

package metal

import (
	"testing"

	. "github.com/onsi/gomega"

	infrav1 "github.com/hostlab/cluster-api-provider-hostlab/api/v1beta1"
	"github.com/hostlab/cluster-api-provider-hostlab/internal/gz"
	"github.com/hostlab/cluster-api-provider-hostlab/internal/iso"
)

const storedOverlay = `[{"offset":2048,"data":"aGk="}]`

func storedSecret() map[string][]byte {
	return map[string][]byte{
		"version":         []byte("1"),
		"key":             []byte("0123456789abcdef0123456789abcdef"),
		"overlay.json.gz": gz.Default.Compress([]byte(storedOverlay)),
		"appendix":        []byte("config"),
		"rootfs.json":     []byte(`{"offset":4096,"size":512}`),
	}
}

// Machines keep this Secret, so no release may change it without raising its version.
func TestTheMediaSecretIsStable(t *testing.T) {
	g := NewWithT(t)
	want := record{
		key:      []byte("0123456789abcdef0123456789abcdef"),
		overlay:  iso.Overlay{{Offset: 2048, Data: []byte("hi")}},
		appendix: []byte("config"),
		rootFS:   iso.Section{Offset: 4096, Size: 512},
	}
	g.Expect(decodeRecord("media", storedSecret())).To(Equal(want))
	g.Expect(want.encode()).To(Equal(storedSecret()))
}

func TestAMediaSecretOfAnotherVersionOrNoneIsRefused(t *testing.T) {
	for version, want := range map[string]string{"2": "run the release that wrote it", "": "missing or damaged"} {
		data := storedSecret()
		data["version"] = []byte(version)
		_, err := decodeRecord("media", data)
		NewWithT(t).Expect(err).To(And(HaveField("Reason", infrav1.MediaLostReason), MatchError(ContainSubstring(want))))
	}
}

package power

import (
	"testing"

	. "github.com/onsi/gomega"

	infrav1 "github.com/hostlab/cluster-api-provider-hostlab/api/v1beta1"
)

func TestOnlyARecordOfAKnownPhaseIsRead(t *testing.T) {
	g, h := NewWithT(t), &infrav1.HostlabHost{}
	for text, want := range map[string]phase{`{}`: idle, `{"phase":"Stopping"}`: stopping, `{"phase":"Starting"}`: starting, `{"phase":"Off"}`: keptOff} {
		h.Annotations = map[string]string{infrav1.PowerRecordAnnotation: text}
		g.Expect(read(h)).To(Equal(record{Phase: want}))
	}
	h.Annotations[infrav1.PowerRecordAnnotation] = `{"phase":"Suspended"}`
	err := new(Service).Drive(t.Context(), Device{Subjects: []Subject{{Object: h}}})
	g.Expect(err).To(And(HaveField("Blocked", true), MatchError(ContainSubstring(`unknown phase "Suspended"`))))
}

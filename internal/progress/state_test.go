package progress

import (
	"testing"

	. "github.com/onsi/gomega"

	infrav1 "github.com/hostlab/cluster-api-provider-hostlab/api/v1beta1"
)

func TestTheClaimOfAReadyHostNeedsNoAnswerFromTheManager(t *testing.T) {
	for name, test := range map[string]struct {
		holder, reason string
		changes        int64
		want           bool
	}{
		"claimed":                   {"worker", infrav1.ReadyReason, 1, false},
		"claimed, and then changed": {"worker", infrav1.ReadyReason, 2, true},
		"claimed, but not Ready":    {"worker", infrav1.BMCUnreachableReason, 1, true},
		"free, and changed":         {"", infrav1.ReadyReason, 1, true},
		"free, and unchanged":       {"", infrav1.ReadyReason, 0, false},
	} {
		h := &infrav1.HostlabHost{}
		h.Generation, h.Spec.ConsumerRef.Name = 1+test.changes, test.holder
		h.Status.Conditions = because(test.reason, "")
		h.Status.Conditions[0].ObservedGeneration = 1
		NewWithT(t).Expect(behind(h)).To(Equal(test.want), name)
	}
}

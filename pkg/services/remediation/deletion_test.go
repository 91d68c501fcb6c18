package remediation

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"

	infrav1 "github.com/hostlab/cluster-api-provider-hostlab/api/v1beta1"
	"github.com/hostlab/cluster-api-provider-hostlab/internal/outcome"
)

func TestOnlyAHandOverEndsTheWaitForAServer(t *testing.T) {
	for name, c := range map[string]struct {
		handOver, reason string
		waited           time.Duration
		want             bool
	}{
		"a dead BMC gets one timeout":      {"why", infrav1.BMCUnreachableReason, 99 * time.Second, false},
		"and no more":                      {"why", infrav1.BMCUnreachableReason, 100 * time.Second, true},
		"Maintenance gets none":            {"why", infrav1.HostUnavailableReason, 0, true},
		"a wrong password is waited for":   {"why", infrav1.UnauthorizedReason, time.Hour, false},
		"so is all in a user's own delete": {"", infrav1.HostUnavailableReason, time.Hour, false},
	} {
		t.Run(name, func(t *testing.T) {
			spec := infrav1.HostlabRemediationSpec{
				Strategy: infrav1.RemediationStrategy{TimeoutSeconds: 100},
				Progress: infrav1.RemediationProgress{HandOverMessage: c.handOver},
			}
			NewWithT(t).Expect(waitedEnough(spec, c.waited, outcome.Blocked(c.reason, "stuck"))).To(Equal(c.want))
		})
	}
}

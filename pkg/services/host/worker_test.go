package host

import (
	"context"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	clocktesting "k8s.io/utils/clock/testing"

	infrav1 "github.com/hostlab/cluster-api-provider-hostlab/api/v1beta1"
	"github.com/hostlab/cluster-api-provider-hostlab/internal/redfish"
	"github.com/hostlab/cluster-api-provider-hostlab/test/sim/bmc"
)

func TestAPowerStateThatIsLostAfterAStepIsReadAgainAtOnce(t *testing.T) {
	g := NewWithT(t)
	c, bmcs := newChassis(t, claimed, unplaced, true)
	bmcs.clock = clocktesting.NewFakePassiveClock(time.Now()) // No survey falls due by its age.
	w, err := bmcs.Worker(t.Context(), c.host)
	g.Expect(err).NotTo(HaveOccurred())
	survey := func() infrav1.PowerState {
		_, _ = w.Survey() // This starts the reading.
		<-w.idle
		return bmcs.Power(c.host)
	}
	g.Expect(survey()).To(Equal(infrav1.PowerOn))

	mend := c.bmc.Inject(bmc.Fault{Effect: bmc.Raw("application/json", "{")})
	step := Step{Run: func(context.Context, *redfish.Client) error { return nil }, Wake: func() {}}
	g.Expect(w.Do(step)).To(Satisfy(waiting))
	<-w.idle
	g.Expect(w.Do(step)).To(Succeed())
	g.Expect(bmcs.Power(c.host)).To(BeEmpty())

	mend()
	g.Expect(survey()).To(Equal(infrav1.PowerOn))
}

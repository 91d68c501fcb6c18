package controllers_test

import (
	"context"
	"os"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	clusterctlv1 "sigs.k8s.io/cluster-api/cmd/clusterctl/api/v1alpha3"

	infrav1 "github.com/hostlab/cluster-api-provider-hostlab/api/v1beta1"
	"github.com/hostlab/cluster-api-provider-hostlab/internal/cli"
	"github.com/hostlab/cluster-api-provider-hostlab/test/lab/guest"
	"github.com/hostlab/cluster-api-provider-hostlab/test/lab/rig"
	"github.com/hostlab/cluster-api-provider-hostlab/test/sim/bmc"
)

func switchPower(l *rig.Lab, args ...string) error {
	_, err := l.Hostlabctl(l.Context(), append([]string{"power", "-n", l.Namespace}, args...)...)
	return err
}

func serialLog(d rig.Daemon, m *rig.Machine) string {
	return d.Path(poolPath + "/hostlab-" + strings.TrimPrefix(m.Spec.ProviderID, infrav1.ProviderIDPrefix) + "-serial.log")
}

func failsSaying(text string) OmegaMatcher { return MatchError(ContainSubstring(text)) }

func TestPowerSwitchesAVMWhileItsConsoleIsFollowed(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	m := l.Machine("node", l.cluster, l.GuestImage(guest.TinyAMD64), script("true"), func(m *rig.Machine) {
		m.Annotations = map[string]string{infrav1.PowerAnnotation: infrav1.KeepOff}
	})
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	screen, notes, code := gbytes.NewBuffer(), gbytes.NewBuffer(), make(chan int, 1)
	go func() {
		code <- cli.Run(ctx, []string{"console", "node", "--follow", "-n", l.Namespace, "--kubeconfig", l.Kubeconfig()}, nil, screen, notes)
	}()
	l.Eventually(notes).Should(gbytes.Say("it has not booted"))
	l.Expect(switchPower(l.Lab, "cycle", "node")).To(failsSaying("it is kept off"))
	l.Expect(switchPower(l.Lab, "on", "node")).To(Succeed())
	l.Eventually(screen).Should(gbytes.Say(guest.Done))
	first := l.runID("node")

	l.Expect(switchPower(l.Lab, "cycle", "machine/node")).To(Succeed())
	l.Expect(l.runID("node")).To(Equal(first + 1))
	l.Eventually(screen).Should(gbytes.Say(guest.Done))
	l.Expect(switchPower(l.Lab, "off", "node")).To(Succeed())
	l.Expect(l.runID("node")).To(BeZero())
	whole := l.WaitConsole(m, ContainSubstring(guest.Done))
	l.Eventually(screen.Contents).Should(BeEquivalentTo(whole))

	l.Get(m.HostlabMachine)
	l.Expect(l.daemon.StopDaemon(t.Context())).To(Succeed())
	l.Eventually(notes).Should(gbytes.Say("trying again"))
	l.Expect(os.WriteFile(serialLog(l.daemon, m), []byte("a new log"), 0o600)).To(Succeed())
	l.Expect(l.daemon.StartDaemon(t.Context())).To(Succeed())
	l.Eventually(screen).Should(gbytes.Say("a new log"))
	interrupt()
	l.Eventually(code).Should(Receive(BeZero()))

	l.Eventually(func() error { return switchPower(l.Lab, "on", "node") }).Should(Succeed())
	l.Expect(l.runID("node")).NotTo(BeZero())
	l.Edit(l.hypervisor, func() { l.hypervisor.Spec.Usage = infrav1.HypervisorMaintenance })
	l.Expect(switchPower(l.Lab, "cycle", "node")).To(failsSaying("the manager refused: the request is dropped: HostlabHypervisor hv1 has usage Maintenance"))
	l.Edit(l.cluster.Owner, func() { l.cluster.Owner.Spec.Paused = new(true) })
	l.Expect(switchPower(l.Lab, "off", "node")).To(failsSaying("Cluster one is paused"))
}

func TestPowerSwitchesServersAndCardsOrSaysWhyNot(t *testing.T) {
	t.Parallel()
	l := newInstallLab(t)
	usage := func(usage infrav1.HostUsage) func(*rig.Host) { return func(h *rig.Host) { h.Spec.Usage = usage } }
	l.WaitReady(l.machine("m").HostlabMachine)
	installed := len(l.host.Resets())
	for _, step := range [][]string{{"cycle", "server", "--soft"}, {"off", "m"}, {"off", "host/server"}, {"on", "server"}, {"on", "m"}} {
		l.Expect(switchPower(l.Lab, step...)).To(Succeed())
		l.Expect(l.host.BMC.Power() == bmc.Off).To(Equal(step[0] == "off"), "%q", step)
	}
	l.Expect(l.host.Resets()[installed:]).To(Equal([]string{"GracefulShutdown", "On", "GracefulShutdown", "On"}))

	free, external := l.Host("free", bmc.Options{}), l.Host("external", bmc.Options{PoweredOn: true}, usage(infrav1.HostExternal))
	chassis, flashed := l.Host("chassis", bmc.Options{PoweredOn: true}), l.Host("flashed", bmc.Options{PoweredOn: true})
	l.Host("in-use", bmc.Options{Profile: bmc.BlueField3(), PoweredOn: true}, usage(infrav1.HostExternal), func(h *rig.Host) { h.Spec.DPU.HostRef.Name = "chassis" })
	l.flashingCard("flashing", "flashed")
	card := l.Host("card", bmc.Options{Profile: bmc.BlueField3(), PoweredOn: true})
	l.WaitReady(free.HostlabHost, external.HostlabHost, chassis.HostlabHost, card.HostlabHost)
	for _, action := range []string{"on", "off", "on"} {
		l.Expect(switchPower(l.Lab, action, "free")).To(Succeed())
		l.Expect(free.BMC.Power() == bmc.Off).To(Equal(action == "off"))
	}
	l.Expect(switchPower(l.Lab, "cycle", "card")).To(Succeed())
	l.Expect(card.Resets()).To(HaveLen(1))

	// The manager passes over an object that is being moved, as it does over all when it is not running.
	l.Annotate(free.HostlabHost, clusterctlv1.DeleteForMoveAnnotation, "yes")
	for line, why := range map[string]string{
		"off external": "usage External", "cycle external": "usage External", "off chassis": "would also stop its DPU in-use",
		"cycle flashed": "until the flash of its DPU flashing has ended", "off flashing": "it is being flashed", "on absent": "no such machine or host",
	} {
		l.Expect(switchPower(l.Lab, strings.Fields(line)...)).To(failsSaying(why), line)
	}
	l.Expect(switchPower(l.Lab, "cycle", "free", "--timeout", "2s")).To(And(failsSaying("exit status 4"), failsSaying("timed out after 2s")))
	for _, h := range []*rig.Host{free, external, chassis, flashed} {
		l.Get(h.HostlabHost)
		l.Expect(h.Annotations).NotTo(Or(HaveKey(infrav1.RebootAnnotation), HaveKey(infrav1.PowerAnnotation)), h.Name)
	}
	l.Expect(append(append(external.Resets(), chassis.Resets()...), flashed.Resets()...)).To(BeEmpty())

	// Completion gives up after a few seconds, which a loaded machine may need.
	l.Eventually(func() []string {
		var offered strings.Builder
		cli.Run(t.Context(), []string{"__complete", "power", "off", "-n", l.Namespace, "--kubeconfig", l.Kubeconfig(), "f"}, nil, &offered, gbytes.NewBuffer())
		return strings.Fields(offered.String())
	}).Should(HaveExactElements("flashed", "flashing", "free", ":4"))
}

package libvirt

import (
	"net/netip"
	"testing"

	. "github.com/onsi/gomega"
)

func networkSpec(name string) NetworkSpec {
	return NetworkSpec{
		Mark: newMark(name), Name: name, Bridge: "br-" + name, Domain: "lab.internal",
		// With IPv6 first, libvirt's default index is wrong for IPv4.
		Gateways: []netip.Prefix{netip.MustParsePrefix("fd00:9::1/64"), netip.MustParsePrefix("10.9.0.1/24")},
	}
}

func TestANetworkThatCannotStartIsRolledBackAndAnothersIsKept(t *testing.T) {
	t.Parallel()
	d := startDaemon(t)
	c := d.client()
	d.Expect(d.Command(t.Context(), "ip", "link", "add", "br-lab", "type", "bridge").Run()).To(Succeed())
	d.Expect(c.EnsureNetwork(t.Context(), networkSpec("lab"))).To(MatchError(ContainSubstring("br-lab")))
	d.Expect(d.virsh("net-list", "--all", "--name") + d.virsh("pool-list", "--all", "--name")).To(BeEmpty())
	d.Expect(c.LacksBridge(t.Context(), "br-lab")).To(BeFalse())
	d.Expect(c.LacksBridge(t.Context(), "br-none")).To(BeTrue())

	d.Expect(c.EnsureNetwork(t.Context(), networkSpec("shared"))).To(Succeed())
	rival := networkSpec("shared")
	d.Expect(c.EnsureNetwork(t.Context(), rival)).To(MatchError(ErrTaken))
	d.Expect(c.RemoveNetwork(t.Context(), rival.Mark)).To(Succeed())
	d.Expect(d.virsh("net-list", "--name")).To(Equal("shared"))
}

func TestAChangedSpecRedefinesOnlyANetworkThatIsNotInUse(t *testing.T) {
	t.Parallel()
	d := startDaemon(t)
	c, spec := d.client(), networkSpec("lab")
	d.Expect(c.EnsureNetwork(t.Context(), spec)).To(Succeed())
	spec.Gateways = []netip.Prefix{netip.MustParsePrefix("10.8.0.1/24")}
	d.Expect(c.EnsureNetwork(t.Context(), spec)).To(MatchError(ErrDiffers))

	d.virsh("net-destroy", "lab")
	d.Expect(c.EnsureNetwork(t.Context(), spec)).To(Succeed())
	d.Expect(d.virsh("net-dumpxml", "lab")).To(And(ContainSubstring("10.8.0.1"), Not(ContainSubstring("10.9.0.1"))))
}

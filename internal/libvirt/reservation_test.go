package libvirt

import (
	"net"
	"net/netip"
	"os"
	"regexp"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
)

// dhcpLab is a running network, with a NIC on its bridge from which to ask for addresses.
type dhcpLab struct {
	daemon
	c    *Client
	spec NetworkSpec
}

func newDHCPLab(t *testing.T) dhcpLab {
	t.Helper()
	d := startDaemon(t)
	l := dhcpLab{d, d.client(), networkSpec("lab")}
	l.Expect(l.c.EnsureNetwork(t.Context(), l.spec)).To(Succeed())
	l.run("ip", "link", "add", "probe", "up", "type", "veth", "peer", "name", "port")
	return l
}

func reservation(host byte, name string) Reservation {
	return Reservation{MAC: net.HardwareAddr{0x52, 0, 0, 0, 0, host}, Address: netip.AddrFrom4([4]byte{10, 9, 0, host}), Name: name}
}

func (l dhcpLab) run(program string, args ...string) string {
	l.t.Helper()
	out, err := l.Command(l.t.Context(), program, args...).CombinedOutput()
	l.Expect(err).NotTo(HaveOccurred(), "%s", out)
	return strings.TrimSpace(string(out))
}

func (l dhcpLab) reserve(r Reservation) {
	l.t.Helper()
	l.Expect(l.c.Reserve(l.t.Context(), l.spec.Mark, r)).To(Succeed())
}

func (l dhcpLab) unreserve(r Reservation) {
	l.t.Helper()
	l.Expect(l.c.Unreserve(l.t.Context(), l.spec.Mark, r)).To(Succeed())
}

func (l dhcpLab) killDnsmasq() {
	l.t.Helper()
	pid := l.run("cat", "/run/libvirt/network/lab.pid")
	l.run("kill", pid)
	l.Eventually(l.Path("/proc/" + pid)).ShouldNot(BeADirectory())
}

// count returns how often the live and the saved definition have text.
func (l dhcpLab) count(text string) []int {
	return []int{strings.Count(l.virsh("net-dumpxml", "lab"), text), strings.Count(l.virsh("net-dumpxml", "--inactive", "lab"), text)}
}

// ask returns the address that dnsmasq leases to a MAC within some seconds, or nothing.
func (l dhcpLab) ask(mac net.HardwareAddr, seconds string) string {
	l.run("ip", "link", "set", "probe", "address", mac.String())
	l.run("ip", "link", "set", "port", "master", "br-lab", "up")
	out, _ := l.Command(l.t.Context(), "busybox", "udhcpc", "-i", "probe", "-f", "-n", "-q", "-T", "1", "-t", seconds, "-s", "/bin/true").CombinedOutput()
	match := regexp.MustCompile(`lease of (\S+) obtained|no lease, failing`).FindSubmatch(out)
	l.Expect(match).NotTo(BeNil(), "%s", out)
	return string(match[1])
}

func (l dhcpLab) expectServed(r Reservation) {
	l.t.Helper()
	l.Expect(l.ask(r.MAC, "30")).To(Equal(r.Address.String()))
}

func (l dhcpLab) expectIgnored(r Reservation) {
	l.t.Helper()
	l.Expect(l.ask(r.MAC, "2")).To(BeEmpty())
}

func TestAReservationIsServedAndWithdrawnWithTheFirewallUntouched(t *testing.T) {
	t.Parallel()
	l := newDHCPLab(t)
	// A rule that is added again gets a new handle.
	firewall := func() string { return l.run("nft", "--handle", "--stateless", "list", "ruleset") }
	rules := firewall()
	l.Expect(l.run("iptables-save")).To(MatchRegexp(`br-lab .*--dport 68 .*--checksum-fill`))

	web, nameless := reservation(5, "web"), reservation(6, "")
	for range 2 {
		l.reserve(web)
		l.reserve(nameless)
		l.Expect(l.count("<host mac='52:")).To(Equal([]int{0, 2}))
	}
	l.expectServed(web)
	l.expectServed(nameless)
	l.Expect(l.run("host", "-t", "a", "web.lab.internal", "10.9.0.1")).To(ContainSubstring("10.9.0.5"))

	l.unreserve(web)
	l.expectIgnored(web)
	l.expectServed(nameless)
	l.Expect(l.run("ls", hostsDir(l.spec.Mark))).To(Equal("10.9.0.6"))
	l.Expect(firewall()).To(Equal(rules))
}

func TestAReservationOutlastsARestartAndTheLossOfEitherHalf(t *testing.T) {
	t.Parallel()
	l := newDHCPLab(t)
	web, db := reservation(5, "web"), reservation(6, "db")
	l.reserve(web)
	l.reserve(db)

	l.virsh("net-update", "lab", "delete", "ip-dhcp-host", "<host ip='10.9.0.5'/>", "--parent-index", "1", "--config")
	l.reserve(web)
	l.Expect(l.count("10.9.0.5")).To(Equal([]int{0, 1}))
	l.Expect(os.Remove(l.Path(hostsDir(l.spec.Mark) + "/10.9.0.6"))).To(Succeed())
	l.reserve(db)
	l.Expect(l.count("10.9.0.6")).To(Equal([]int{1, 1}))
	l.expectServed(db)

	// dnsmasq now has web twice.
	l.virsh("net-destroy", "lab")
	l.Expect(l.c.EnsureNetwork(t.Context(), l.spec)).To(Succeed())
	l.expectServed(web)
	l.unreserve(web)
	l.expectIgnored(web)
}

func TestAChangeThatWasCutShortMisleadsNobody(t *testing.T) {
	t.Parallel()
	l := newDHCPLab(t)
	web, moved := reservation(5, "5g-web"), reservation(7, "5g-web")
	moved.MAC = web.MAC
	l.reserve(web)
	l.virsh("net-update", "lab", "delete", "ip-dhcp-host", "<host ip='10.9.0.5'/>", "--parent-index", "1", "--config")
	l.virsh("net-update", "lab", "add", "dns-host", "<host ip='0.0.0.0'><hostname>blocked.example</hostname></host>", "--live")
	l.virsh("net-update", "lab", "add", "dns-host", "<host ip='100::686f:7374:6c61:6200'><hostname>reload.hostlab.invalid</hostname></host>", "--live")

	l.reserve(moved)
	l.expectServed(moved)
	l.Expect(l.run("ls", hostsDir(l.spec.Mark))).To(Equal("10.9.0.7"))
	l.Expect(l.virsh("net-dumpxml", "lab")).To(And(ContainSubstring("blocked.example"), Not(ContainSubstring("reload"))))
}

func TestAReservationIsWithdrawnWhileDnsmasqCannotStart(t *testing.T) {
	t.Parallel()
	l := newDHCPLab(t)
	web, db := reservation(5, "web"), reservation(6, "db")
	l.reserve(web)
	malformed := l.Path(confDir(l.spec.Mark) + "/mine.conf")
	l.Expect(os.WriteFile(malformed, []byte("no-such-option\n"), 0o600)).To(Succeed())
	l.killDnsmasq()

	l.unreserve(web)
	l.Expect(l.c.Reserve(t.Context(), l.spec.Mark, db)).To(MatchError(ContainSubstring("mine.conf")))

	l.Expect(os.Remove(malformed)).To(Succeed())
	l.reserve(db)
	l.expectServed(db)
	l.expectIgnored(web)
}

func TestReservationsOfBothFamiliesAreNeverTakenFromOthers(t *testing.T) {
	t.Parallel()
	l := newDHCPLab(t)
	v4, v6 := reservation(5, "web"), Reservation{Address: netip.MustParseAddr("fd00:9::5"), Name: "web"}
	l.reserve(v4)
	l.reserve(v6)
	for _, lostFrom := range []string{"--live", "--config"} {
		l.virsh("net-update", "lab", "delete", "ip-dhcp-host", "<host ip='fd00:9::5'/>", "--parent-index", "0", lostFrom)
		l.reserve(v6)
		l.Expect(l.count("fd00:9::5")).To(Equal([]int{1, 1}))
	}

	rival := reservation(6, "db")
	rival.Address = v4.Address
	l.Expect(l.c.Reserve(t.Context(), l.spec.Mark, rival)).To(And(MatchError(ErrTaken), MatchError(ContainSubstring("web 52:00:00:00:00:05"))))
	l.unreserve(rival)
	l.Expect(l.c.Occupants(t.Context(), l.spec.Mark)).To(Equal(map[netip.Addr]Occupant{
		v4.Address: {MAC: "52:00:00:00:00:05", Name: "web"}, v6.Address: {Name: "web"},
	}))
	l.expectServed(v4)

	// A stopped network has only its saved definition.
	l.virsh("net-destroy", "lab")
	l.unreserve(v4)
	l.unreserve(v6)
	l.reserve(rival)
	l.Expect(l.c.EnsureNetwork(t.Context(), l.spec)).To(Succeed())
	l.Expect(l.virsh("net-list", "--autostart", "--name")).To(Equal("lab"))
	l.Expect(l.count("<host ")).To(Equal([]int{2, 2}), "the gateway's and the rival's")
	l.Expect(l.run("ls", hostsDir(l.spec.Mark))).To(BeEmpty())
}

package templates

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"
	"k8s.io/client-go/util/cert"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"

	"github.com/hostlab/cluster-api-provider-hostlab/test/lab/sandbox"
)

const (
	addressScript = "/usr/local/sbin/hostlab-control-plane-address"
	movingAddress = "192.0.2.100"
	apiPort       = "6443"
	nodeBridge    = "nodes"
	// settleTime covers two failed checks and three missed advertisements.
	settleTime = 6 * time.Second
)

func TestMain(m *testing.M) { sandbox.Main(m) }

func TestKeepalivedMovesTheAddressOnlyToAReadyNode(t *testing.T) {
	g := NewWithT(t)
	g.SetDefaultEventuallyTimeout(time.Minute)
	g.SetDefaultEventuallyPollingInterval(250 * time.Millisecond)
	g.SetDefaultConsistentlyDuration(settleTime)
	g.SetDefaultConsistentlyPollingInterval(250 * time.Millisecond)
	ip(t, "link", "add", nodeBridge, "up", "type", "bridge")
	t.Cleanup(func() { ip(t, "link", "delete", nodeBridge) })

	first := startNode(t, "first", "192.0.2.1")
	first.ready.Store(true)
	g.Eventually(first.addresses).Should(ContainSubstring(movingAddress))

	// The second has the higher address, which VRRP prefers among equals.
	second := startNode(t, "second", "192.0.2.2")
	first.ready.Store(false)
	g.Consistently(first.addresses).Should(ContainSubstring(movingAddress), "no node is ready")

	second.ready.Store(true)
	g.Eventually(second.addresses).Should(ContainSubstring(movingAddress))
	g.Eventually(first.addresses).ShouldNot(ContainSubstring(movingAddress))

	first.ready.Store(true)
	second.ready.Store(false)
	g.Eventually(first.addresses).Should(ContainSubstring(movingAddress))
	second.ready.Store(true)
	g.Consistently(first.addresses).Should(ContainSubstring(movingAddress), "it does not move back")

	ip(t, "link", "set", first.name, "nomaster")
	g.Eventually(second.addresses).Should(ContainSubstring(movingAddress))
}

// node is a network namespace with keepalived, and a /readyz in place of the API server.
type node struct {
	t     *testing.T
	name  string
	ready atomic.Bool
}

func startNode(t *testing.T, name, address string) *node {
	g := NewWithT(t)
	n := &node{t: t, name: name}
	ip(t, "netns", "add", name)
	t.Cleanup(func() { ip(t, "netns", "delete", name) })
	ip(t, "link", "add", name, "up", "master", nodeBridge, "type", "veth", "peer", "eth0", "netns", name)
	t.Cleanup(func() { ip(t, "link", "delete", name) })
	ip(t, "-netns", name, "address", "add", address+"/24", "dev", "eth0")
	ip(t, "-netns", name, "link", "set", "eth0", "up")
	ip(t, "-netns", name, "link", "set", "lo", "up")

	etc := t.TempDir()
	for _, dir := range []string{"default", "keepalived", "kubernetes/pki"} {
		g.Expect(os.MkdirAll(filepath.Join(etc, dir), 0o755)).To(Succeed())
	}
	g.Expect(os.WriteFile(filepath.Join(etc, "kubernetes/pki/ca.crt"), n.serveReadiness(address), 0o644)).To(Succeed())

	files, _ := filesOf(render(g, nil))
	script := files[slices.IndexFunc(files, func(f bootstrapv1.File) bool { return f.Path == addressScript })].Content
	script = regexp.MustCompile(`interval \d+`).ReplaceAllString(script, "interval 1")
	ip(t, "netns", "exec", name, "bash", "-c", strings.NewReplacer(
		"{{ ds.meta_data.control_plane_host }}", movingAddress, "{{ ds.meta_data.control_plane_port }}", apiPort,
		"/etc/", etc+"/", "systemctl", "true",
	).Replace(script))

	keepalived := exec.CommandContext(t.Context(), "ip", "netns", "exec", name, "keepalived", "--dont-fork", "--log-console", "--vrrp",
		"--use-file", filepath.Join(etc, "keepalived/keepalived.conf"), "--pid", filepath.Join(etc, "pid"), "--vrrp_pid", filepath.Join(etc, "vrrp.pid"))
	keepalived.Stderr = t.Output()
	keepalived.Cancel = func() error { return keepalived.Process.Signal(syscall.SIGTERM) }
	keepalived.WaitDelay = settleTime
	g.Expect(keepalived.Start()).To(Succeed())
	t.Cleanup(func() { _ = keepalived.Wait() }) // It reports the cancellation.
	return n
}

// serveReadiness returns the certificates by which to trust the server.
func (n *node) serveReadiness(address string) []byte {
	g := NewWithT(n.t)
	chain, key, err := cert.GenerateSelfSignedCertKey(address, nil, nil)
	g.Expect(err).NotTo(HaveOccurred())
	pair, err := tls.X509KeyPair(chain, key)
	g.Expect(err).NotTo(HaveOccurred())

	server := &httptest.Server{TLS: &tls.Config{Certificates: []tls.Certificate{pair}}, Config: &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path != "/readyz" || !n.ready.Load() {
				w.WriteHeader(http.StatusInternalServerError)
			}
		}),
	}}
	var inside errgroup.Group
	inside.Go(func() error {
		runtime.LockOSThread() // It stays locked, so the thread ends with this goroutine.
		namespace, err := os.Open(filepath.Join("/run/netns", n.name))
		if err != nil {
			return err
		}
		defer namespace.Close()
		if err := unix.Setns(int(namespace.Fd()), unix.CLONE_NEWNET); err != nil {
			return fmt.Errorf("enter %s: %w", n.name, err)
		}
		server.Listener, err = new(net.ListenConfig).Listen(n.t.Context(), "tcp", net.JoinHostPort(address, apiPort))
		return err
	})
	g.Expect(inside.Wait()).To(Succeed())
	server.StartTLS()
	n.t.Cleanup(server.Close)
	return chain
}

func (n *node) addresses() string { return ip(n.t, "-netns", n.name, "-brief", "address") }

// ip also works in a cleanup, when the test's context has ended.
func ip(t *testing.T, args ...string) string {
	t.Helper()
	out, err := exec.CommandContext(context.WithoutCancel(t.Context()), "ip", args...).CombinedOutput()
	NewWithT(t).Expect(err).NotTo(HaveOccurred(), "%s", out)
	return string(out)
}

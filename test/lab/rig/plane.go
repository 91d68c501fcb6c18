// Package rig sets the product up for a test, inside a sandbox: the real management plane, the
// real manager under its shipped RBAC, and for each test a namespace with real libvirt daemons.
package rig

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/go-logr/logr"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/hostlab/cluster-api-provider-hostlab/internal/plane"
)

// Plane is a management plane whose manager tests can kill and start again.
type Plane struct {
	// Client is the administrator's.
	Client client.Client
	// ManagerFlags follow, and so override, the usual ones from the next StartManager on.
	ManagerFlags []string

	plane      *plane.Plane
	kubeconfig string
	bin        string
	dir        string
	kubeadm    bool
	// planeEnv and managerEnv are added to the environment of their programs.
	planeEnv, managerEnv []string
	// host is the address at which the manager listens.
	host    string
	manager *exec.Cmd
}

// hurried trades memory, and safety from a power cut, for CPU time, which is what tests wait for.
var hurried = []string{"GOGC=300", "ETCD_UNSAFE_NO_FSYNC=true"}

// oneCore keeps a program from looking for work for a second core. The manager is spared it, so that its races can show.
const oneCore = "GOMAXPROCS=1"

// StartPlane starts the programs that `make build` left in bin.
func StartPlane(ctx context.Context, bin string, changes ...func(*Plane)) (_ *Plane, err error) {
	ctrl.SetLogger(logr.Discard())
	p := changed(&Plane{host: "127.0.0.1", planeEnv: append([]string{oneCore}, hurried...), managerEnv: hurried}, changes)
	if p.bin, err = filepath.Abs(bin); err != nil {
		return nil, err
	}
	if p.dir, err = os.MkdirTemp("", "hostlab-rig"); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			p.Stop()
		}
	}()
	audit, err := p.audit()
	if err != nil {
		return nil, err
	}
	p.plane, err = plane.Start(ctx, plane.Options{
		Dir: filepath.Join(p.dir, "plane"), Assets: p.bin, WithoutManager: true, WithoutKubeadm: !p.kubeadm, APIServerFlags: audit, Env: p.planeEnv,
	})
	if err != nil {
		return nil, err
	}

	p.kubeconfig = p.plane.Kubeconfig
	if p.Client, err = newClient(p.plane.RESTConfig()); err != nil {
		return nil, err
	}
	return p, errors.Join(p.writeManagerKubeconfig(), os.Mkdir(p.ImageDir(), 0o700), p.StartManager())
}

func (p *Plane) writeManagerKubeconfig() error {
	config := p.plane.ManagerRESTConfig()
	return clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"plane": {Server: config.Host, CertificateAuthority: config.CAFile}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"manager": {ClientCertificate: config.CertFile, ClientKey: config.KeyFile}},
		Contexts:       map[string]*clientcmdapi.Context{"plane": {Cluster: "plane", AuthInfo: "manager"}},
		CurrentContext: "plane",
	}, filepath.Join(p.dir, "manager.kubeconfig"))
}

// ImageDir is the manager's --image-dir.
func (p *Plane) ImageDir() string { return filepath.Join(p.dir, "local-images") }

// DiscoveryDir is the manager's --discovery-dir. It does not exist at first.
func (p *Plane) DiscoveryDir() string { return filepath.Join(p.dir, "discovery") }

// Kubeconfig is the path of the administrator's kubeconfig.
func (p *Plane) Kubeconfig() string { return p.kubeconfig }

// StartManager starts the manager, with the image cache that the last one left.
func (p *Plane) StartManager() error {
	log, err := os.OpenFile(filepath.Join(p.dir, "manager.log"), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	p.manager = exec.CommandContext(context.Background(), filepath.Join(p.bin, "manager"),
		"--kubeconfig", filepath.Join(p.dir, "manager.kubeconfig"), "--health-addr=0", "--diagnostics-address", p.MetricsAddress(), "--insecure-diagnostics", "-v=4",
		"--cache-dir", filepath.Join(p.dir, "cache"), "--image-dir", p.ImageDir(),
		"--media-bind-address", strings.Replace(MediaAddress, "127.0.0.1", p.host, 1), "--media-fetch-timeout=5s", "--discovery-dir", p.DiscoveryDir())
	p.manager.Args = append(p.manager.Args, p.ManagerFlags...)
	p.manager.Env = append(os.Environ(), p.managerEnv...)
	p.manager.Stdout, p.manager.Stderr = log, log
	return p.manager.Start()
}

// KillManager ends the manager as a crash would.
func (p *Plane) KillManager() {
	if p.manager != nil && p.manager.Process != nil {
		_ = p.manager.Process.Signal(syscall.SIGKILL) // It may be dead already.
		_ = p.manager.Wait()
	}
}

// ManagerLog returns all that the manager has logged.
func (p *Plane) ManagerLog() (string, error) {
	log, err := os.ReadFile(filepath.Join(p.dir, "manager.log"))
	return string(log), err
}

// Hostlabctl runs hostlabctl against the plane, and returns its output.
func (p *Plane) Hostlabctl(ctx context.Context, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, filepath.Join(p.bin, "hostlabctl"), append(args, "--kubeconfig", p.Kubeconfig())...)
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%w: %s", err, &stderr)
	}
	return string(out), nil
}

// Stop ends everything and removes the state.
func (p *Plane) Stop() {
	p.KillManager()
	if p.plane != nil {
		p.plane.Stop()
	}
	os.RemoveAll(p.dir)
}

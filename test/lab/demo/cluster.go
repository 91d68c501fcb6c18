package demo

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// A Cluster is a kubeadm cluster with one control-plane machine.
type Cluster struct {
	Name string
	// Workload is a client of the cluster, set by AwaitNodes.
	Workload client.Client

	lab          *Lab
	consolesRead time.Time
}

// CreateCluster pipes `clusterctl generate cluster` into `kubectl apply`. flags are more of clusterctl's.
func (l *Lab) CreateCluster(ctx context.Context, name string, workers int, flags ...string) (*Cluster, error) {
	sum, err := os.ReadFile(l.image() + ".sha256")
	if err != nil {
		return nil, fmt.Errorf("read the node image's checksum: %w; run `make node-image`", err)
	}
	checksum, _, _ := strings.Cut(string(sum), " ")
	// The image holds this same kubeadm, and the container images of its version only.
	version, err := output(l.Command(ctx, "../out/kubernetes/kubeadm", "version", "--output", "short"))
	if err != nil {
		return nil, err
	}

	generate := l.Command(ctx, "clusterctl", "generate", "cluster", name,
		"--config", filepath.Join(l.planeDir(), "clusterctl.yaml"), "--infrastructure", "hostlab",
		"--target-namespace", Namespace, "--kubernetes-version", version,
		"--control-plane-machine-count", "1", "--worker-machine-count", strconv.Itoa(workers))
	generate.Args = append(generate.Args, flags...)
	generate.Env = append(generate.Env,
		"HOSTLAB_IMAGE_URL="+(&url.URL{Scheme: "file", Path: l.image()}).String(),
		"HOSTLAB_IMAGE_CHECKSUM=sha256:"+checksum,
		"HOSTLAB_NETWORK="+networkName,
		"HOSTLAB_CONTROL_PLANE_CPUS=2", "HOSTLAB_CONTROL_PLANE_MEMORY=2560Mi", "HOSTLAB_CONTROL_PLANE_DISK=10Gi",
		"HOSTLAB_WORKER_CPUS=1", "HOSTLAB_WORKER_MEMORY=1536Mi", "HOSTLAB_WORKER_DISK=10Gi",
		// A starved controller manager would miss its lease and restart.
		"HOSTLAB_LEADER_ELECTION=false",
	)
	l.progress.say("clusterctl generate cluster " + name + " | kubectl apply -f -")
	manifest, err := output(generate)
	if err != nil {
		return nil, err
	}
	apply := l.Command(ctx, "kubectl", "apply", "--filename", "-")
	apply.Stdin = strings.NewReader(manifest)
	applied, err := output(apply)
	if err != nil {
		return nil, err
	}
	for line := range strings.SplitSeq(applied, "\n") {
		l.progress.say("  " + line)
	}
	return &Cluster{Name: name, lab: l}, nil
}

// AwaitNodes returns once the cluster has exactly count Machines, all Running, as
// many Nodes, all Ready, and working DNS. It writes the workload kubeconfig.
func (c *Cluster) AwaitNodes(ctx context.Context, count int) error {
	return c.lab.await(ctx, func(ctx context.Context, s *snapshot) error {
		if err := c.checkBootstrap(ctx, s.machinesOf(c.Name)); err != nil {
			return err
		}
		// Connecting first gives the user a kubeconfig with which to watch the rest.
		if err := c.connect(ctx); err != nil {
			return err
		}
		if err := machinesRunning(s.machinesOf(c.Name), count); err != nil {
			return err
		}
		var nodes corev1.NodeList
		if err := c.Workload.List(ctx, &nodes); err != nil {
			return fmt.Errorf("list Nodes: %w", err)
		}
		if err := nodesReady(nodes.Items, count); err != nil {
			return err
		}
		var dns appsv1.Deployment
		if err := c.Workload.Get(ctx, client.ObjectKey{Namespace: metav1.NamespaceSystem, Name: "coredns"}, &dns); err != nil {
			return fmt.Errorf("get CoreDNS: %w", err)
		}
		if dns.Status.AvailableReplicas == 0 {
			return errors.New("CoreDNS is not available")
		}
		return nil
	})
}

func (c *Cluster) connect(ctx context.Context) (err error) {
	if c.Workload != nil {
		return nil
	}
	var stored corev1.Secret
	if err := c.lab.Management.Get(ctx, client.ObjectKey{Namespace: Namespace, Name: c.Name + "-kubeconfig"}, &stored); err != nil {
		return fmt.Errorf("get the cluster's kubeconfig: %w", err)
	}
	c.Workload, err = connect(stored.Data["value"], c.lab.WorkloadKubeconfig())
	return err
}

// Scale sets the number of workers and waits for the result.
func (c *Cluster) Scale(ctx context.Context, workers int) error {
	if _, err := c.lab.Kubectl(ctx, "scale", "machinedeployment", c.Name+"-worker", "--replicas", strconv.Itoa(workers)); err != nil {
		return err
	}
	return c.AwaitNodes(ctx, 1+workers)
}

// Delete deletes the Cluster and waits until it is gone.
func (c *Cluster) Delete(ctx context.Context) error {
	if _, err := c.lab.Kubectl(ctx, "delete", "cluster", c.Name, "--wait=false"); err != nil {
		return err
	}
	return c.lab.await(ctx, func(_ context.Context, s *snapshot) error {
		for _, cluster := range s.clusters.Items {
			if cluster.Name == c.Name {
				return fmt.Errorf("cluster %s still exists", c.Name)
			}
		}
		return nil
	})
}

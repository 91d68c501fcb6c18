package demo

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"time"

	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
)

// ErrBootstrapFailed is final, since cloud-init runs kubeadm once.
var ErrBootstrapFailed = errors.New("kubeadm failed")

// cloud-init prints this when a machine's commands, the last of which is kubeadm, end in a failure.
var scriptsFailed = regexp.MustCompile(`Failed to run module scripts[-_]user`)

// checkBootstrap reads the machines' consoles now and then. Nothing else tells a kubeadm that failed from a slow one.
func (c *Cluster) checkBootstrap(ctx context.Context, machines []clusterv1.Machine) error {
	if time.Since(c.consolesRead) < heartbeat {
		return nil
	}
	c.consolesRead = time.Now()
	for _, machine := range machines {
		// A server has no console to read, and a VM has none before it boots.
		console, _ := output(c.lab.Command(ctx, "hostlabctl", "console", machine.Spec.InfrastructureRef.Name))
		if scriptsFailed.MatchString(console) {
			return fmt.Errorf("%w on machine %s", ErrBootstrapFailed, machine.Name)
		}
	}
	return nil
}

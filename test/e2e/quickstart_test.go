//go:build e2e

package e2e

import (
	"context"
	"strconv"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/hostlab/cluster-api-provider-hostlab/api/v1beta1"
	"github.com/hostlab/cluster-api-provider-hostlab/test/lab/demo"
)

// The workers go from none to one and back, which scales both ways for the price of one emulated boot.
var _ = It("creates, scales and deletes a kubeadm cluster", Label("quickstart", "kubeadm"), SpecTimeout(time.Hour), func(ctx SpecContext) {
	useDemoLab(ctx)
	empty := takeInventory(ctx, Default)

	By("creating the control plane")
	cluster, err := lab.CreateCluster(ctx, "quickstart", 0)
	Expect(err).NotTo(HaveOccurred())
	Expect(cluster.AwaitNodes(ctx, 1)).To(Succeed())
	small := takeInventory(ctx, Default)
	Expect(small.Domains).To(HaveLen(len(empty.Domains) + 1))
	Expect(len(small.Volumes)).To(BeNumerically(">", len(empty.Volumes)))
	Expect(len(small.DHCPHosts)).To(BeNumerically(">", len(empty.DHCPHosts)))

	By("adding a worker")
	Expect(cluster.Scale(ctx, 1)).To(Succeed())
	Expect(takeInventory(ctx, Default).Domains).To(HaveLen(len(empty.Domains) + 2))

	By("matching each Node with its Machine")
	controlPlane := linkedNode(ctx, cluster, clusterv1.MachineControlPlaneLabel)
	worker := linkedNode(ctx, cluster, clusterv1.MachineDeploymentNameLabel)

	By("reaching a pod on the other node by its address, and through its Service's name")
	address := startServer(ctx, cluster.Workload, "server", controlPlane)
	Expect(fetchFrom(ctx, cluster.Workload, worker, serverPort(address), "server.default.svc.cluster.local")).To(Equal("server\nserver"))

	By("setting the worker's clock back")
	Eventually(ctx, clockReason).WithArguments(worker).Should(Equal(infrav1.ClockSynchronizedReason))
	Expect(lab.Virsh(ctx, "domtime", worker, "--time", strconv.FormatInt(time.Now().Add(-3*time.Minute).Unix(), 10))).Error().NotTo(HaveOccurred())
	Eventually(ctx, clockReason).WithArguments(worker).Should(Equal(infrav1.ClockSkewedReason))
	Expect(lab.Virsh(ctx, "domtime", worker, "--now")).Error().NotTo(HaveOccurred())

	By("removing the worker")
	Expect(cluster.Scale(ctx, 0)).To(Succeed())
	Eventually(ctx, func(g Gomega) inventory { return takeInventory(ctx, g) }).Should(Equal(small))

	By("deleting the cluster")
	Expect(cluster.Delete(ctx)).To(Succeed())
	Eventually(ctx, func(g Gomega) inventory { return takeInventory(ctx, g) }).Should(Equal(empty))
})

// linkedNode returns the name of the Node of the one Machine that has the label,
// having checked that they agree on their identity and address.
func linkedNode(ctx context.Context, cluster *demo.Cluster, label string) string {
	var machines clusterv1.MachineList
	Expect(lab.Management.List(ctx, &machines, client.MatchingLabels{clusterv1.ClusterNameLabel: cluster.Name}, client.HasLabels{label})).To(Succeed())
	Expect(machines.Items).To(HaveLen(1))
	machine := machines.Items[0]

	var node corev1.Node
	Expect(cluster.Workload.Get(ctx, client.ObjectKey{Name: machine.Status.NodeRef.Name}, &node)).To(Succeed())
	Expect(node.Spec.ProviderID).To(And(HavePrefix(infrav1.ProviderIDPrefix), Equal(machine.Spec.ProviderID)))

	var own corev1.NodeAddress
	Expect(node.Status.Addresses).To(ContainElement(HaveField("Type", corev1.NodeInternalIP), &own))
	Expect(machine.Status.Addresses).To(ContainElement(HaveField("Address", own.Address)), "a Node must not take the control-plane address")
	return node.Name
}

func clockReason(ctx context.Context, name string) (string, error) {
	var machine infrav1.HostlabMachine
	err := lab.Management.Get(ctx, client.ObjectKey{Namespace: demo.Namespace, Name: name}, &machine)
	return conditions.GetReason(&machine, infrav1.ClockSynchronizedCondition), err
}

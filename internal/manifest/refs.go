package manifest

import (
	"cmp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	infrav1 "github.com/hostlab/cluster-api-provider-hostlab/api/v1beta1"
)

// The API groups whose kinds have a meaning here.
var (
	Core    = clusterv1.GroupVersion.Group
	Hostlab = infrav1.GroupVersion.Group
)

// Ref names an object of a namespace.
type Ref struct {
	schema.GroupKind
	Name string
}

// NewRef returns the name of an object.
func NewRef(group, kind, name string) Ref {
	return Ref{schema.GroupKind{Group: group, Kind: kind}, name}
}

func (r Ref) String() string { return r.Kind + " " + r.Name }

// Is reports whether the object is of one of a group's kinds.
func (r Ref) Is(group string, kinds ...string) bool {
	return r.Group == group && slices.Contains(kinds, r.Kind)
}

// Shared reports whether the object is part of the lab, which outlasts its clusters.
func (r Ref) Shared() bool {
	return r.Is(Hostlab, "HostlabHypervisor", "HostlabNetwork", "HostlabHost")
}

// Ref names the object.
func (o Object) Ref() Ref { return Ref{o.GroupVersionKind().GroupKind(), o.GetName()} }

// Text returns the string at a path with dots in it, or "" if there is none.
func (o Object) Text(path string) string {
	text, _, _ := unstructured.NestedString(o.Object, strings.Split(path, ".")...)
	return text
}

// typedRefs are the fields in which Cluster API's kinds name others by group, kind and name.
var typedRefs = []string{
	"spec.infrastructureRef", "spec.controlPlaneRef", "spec.bootstrap.configRef",
	"spec.template.spec.infrastructureRef", "spec.template.spec.bootstrap.configRef", "spec.machineTemplate.spec.infrastructureRef",
}

// Needs returns the objects without which this one would wait for ever.
func (o Object) Needs() (refs []Ref) {
	add := func(group, kind, name string) {
		if kind != "" && name != "" {
			refs = append(refs, NewRef(group, kind, name))
		}
	}
	for _, field := range typedRefs {
		older, _, _ := strings.Cut(o.Text(field+".apiVersion"), "/")
		add(cmp.Or(o.Text(field+".apiGroup"), older), o.Text(field+".kind"), o.Text(field+".name"))
	}
	switch ref := o.Ref(); {
	case ref.Is(Core, "Cluster") && o.Text("spec.topology.classRef.namespace") == "":
		add(Core, "ClusterClass", o.Text("spec.topology.classRef.name"))
	case ref.Group == Core:
		add(Core, "Cluster", o.Text("spec.clusterName"))
	case ref.Is(Hostlab, "HostlabCluster"):
		add(Hostlab, "HostlabNetwork", o.Text("spec.networkRef.name"))
	case ref.Is(Hostlab, "HostlabNetwork"):
		add(Hostlab, "HostlabHypervisor", o.Text("spec.hypervisorRef.name"))
	}
	return refs
}

// Clusters names, in the order of the file, the Clusters that it has or adds machines to.
func (s Set) Clusters() (names []string) {
	for _, object := range s {
		name := object.Text("spec.clusterName")
		if object.Ref().Is(Core, "Cluster") {
			name = object.GetName()
		}
		if name != "" && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

// Lab returns what belongs to no cluster: hypervisors, networks and hosts, and what may hold their credentials.
func (s Set) Lab() Set {
	return slices.DeleteFunc(slices.Clone(s), func(o Object) bool {
		_, ofCluster := o.GetLabels()[clusterv1.ClusterNameLabel]
		return !o.Ref().Shared() && (ofCluster || !o.Ref().Is("", "Namespace", "Secret", "ConfigMap"))
	})
}

// makesMachines tells whether the object is a Machine or makes them, and whether those are workers.
func (o Object) makesMachines() (machines, workers bool) {
	_, controlPlane := o.GetLabels()[clusterv1.MachineControlPlaneLabel]
	switch ref := o.Ref(); {
	case ref.Is(Core, "Machine"):
		return true, !controlPlane
	case ref.Is(Core, "MachineDeployment", "MachineSet", "MachinePool"):
		return true, true
	default:
		return strings.HasSuffix(ref.Kind, "ControlPlane"), false
	}
}

// WithoutWorkers leaves out the workers, and what only they need.
func (s Set) WithoutWorkers() Set { return s.without(true, "workers") }

// WithoutControlPlane leaves out the control plane, and what only it needs.
func (s Set) WithoutControlPlane() Set { return s.without(false, "controlPlane") }

func (s Set) without(workers bool, topologyField string) Set {
	theirs, others := sets.New[Ref](), sets.New[Ref]()
	for _, object := range s {
		if machines, areWorkers := object.makesMachines(); machines && areWorkers == workers {
			theirs.Insert(object.Needs()...).Insert(object.Ref())
		} else if machines {
			others.Insert(object.Needs()...)
		}
	}
	rest := slices.DeleteFunc(slices.Clone(s), func(o Object) bool {
		return theirs.Has(o.Ref()) && !others.Has(o.Ref()) && !o.Ref().Is(Core, "Cluster")
	})
	for i, object := range rest {
		if object.Ref().Is(Core, "Cluster") {
			rest[i] = object.Copy()
			unstructured.RemoveNestedField(rest[i].Object, "spec", "topology", topologyField)
		}
	}
	return rest
}

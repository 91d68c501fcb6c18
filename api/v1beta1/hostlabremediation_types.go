package v1beta1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
)

// RetiredAnnotation on a HostlabHost in Maintenance says why remediation put it there.
// hostlab removes it when the host is given another usage.
const RetiredAnnotation = "infrastructure.cluster.x-k8s.io/hostlab-retired"

// HostlabRemediation asks for an unhealthy Machine to be rebooted, and replaced if that does not help.
// A MachineHealthCheck makes it from a template, names it after the Machine, and deletes it when the Node recovers.
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:categories=cluster-api,shortName=hlr
// +kubebuilder:printcolumn:name="Cluster",type=string,JSONPath=`.metadata.labels['cluster\.x-k8s\.io/cluster-name']`
// +kubebuilder:printcolumn:name="Phase",type=string,JSONPath=`.status.phase`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name="Reboots",type=integer,JSONPath=`.status.retryCount`
// +kubebuilder:printcolumn:name="Limit",type=integer,JSONPath=`.spec.strategy.retryLimit`
// +kubebuilder:printcolumn:name="Last",type=date,JSONPath=`.status.lastRemediated`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Message",type=string,priority=1,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
// +kubebuilder:validation:XValidation:rule="!has(oldSelf.spec.id) || (has(self.spec.id) && self.spec.id == oldSelf.spec.id)",message="spec.id cannot be changed or removed"
type HostlabRemediation struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// spec says what to try, and records what has been decided.
	// +required
	Spec HostlabRemediationSpec `json:"spec,omitempty,omitzero"`

	// status shows how far the remediation has got.
	// +optional
	Status HostlabRemediationStatus `json:"status,omitempty,omitzero"`
}

// HostlabRemediationSpec says what to try, and records what has been decided.
type HostlabRemediationSpec struct {
	// strategy says what to try before the Machine is replaced.
	// +required
	Strategy RemediationStrategy `json:"strategy,omitempty,omitzero"`

	// id tells this remediation from an earlier one of the same Machine. hostlab sets it.
	// +optional
	ID ID `json:"id,omitempty"`

	// progress records what has been decided. hostlab sets it. It is not in the status,
	// because backups and `clusterctl move` drop that.
	// +optional
	Progress RemediationProgress `json:"progress,omitempty,omitzero"`
}

// RemediationStrategy says what to try before a Machine is replaced.
type RemediationStrategy struct {
	// type is Reboot: a hard power cycle.
	// +optional
	// +kubebuilder:default=Reboot
	Type RemediationType `json:"type,omitempty"`

	// retryLimit is the most power cycles that are tried, the first included.
	// +optional
	// +kubebuilder:default=2
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=100
	RetryLimit int32 `json:"retryLimit,omitempty"`

	// timeoutSeconds is how long the Node has, from each power-on, to become healthy.
	// +optional
	// +kubebuilder:default=300
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=86400
	TimeoutSeconds int32 `json:"timeoutSeconds,omitempty"`

	// failedHost says what becomes of a HostlabHost that the power cycles did not fix. With Reuse it is cleaned
	// and may be claimed again. Retire puts it into Maintenance, so that the replacement lands elsewhere.
	// +optional
	// +kubebuilder:default=Reuse
	FailedHost FailedHostPolicy `json:"failedHost,omitempty"`
}

// RemediationType is a way to mend a machine.
// +kubebuilder:validation:Enum=Reboot
type RemediationType string

// RemediationReboot is the one value of RemediationType.
const RemediationReboot RemediationType = "Reboot"

// FailedHostPolicy says what becomes of a host that remediation did not fix.
// +kubebuilder:validation:Enum=Reuse;Retire
type FailedHostPolicy string

// The values of FailedHostPolicy.
const (
	FailedHostReuse  FailedHostPolicy = "Reuse"
	FailedHostRetire FailedHostPolicy = "Retire"
)

// RemediationProgress records what a remediation has decided.
type RemediationProgress struct {
	// reboots is how many power cycles have been asked for. The machine counts those that it has had.
	// +optional
	// +kubebuilder:validation:Minimum=0
	Reboots int32 `json:"reboots,omitempty"`

	// since is when the last of them was asked for.
	// +optional
	Since metav1.Time `json:"since,omitempty,omitzero"`

	// handOverMessage says why the Machine was handed to its owner for replacement. No power cycle follows that.
	// +optional
	// +kubebuilder:validation:MaxLength=8192
	HandOverMessage string `json:"handOverMessage,omitempty"`
}

// RemediationPhase is how far a remediation has got.
// +kubebuilder:validation:Enum=Running;Waiting;Deleting
type RemediationPhase string

// The values of RemediationPhase.
const (
	RemediationRunning  RemediationPhase = "Running"
	RemediationWaiting  RemediationPhase = "Waiting"
	RemediationDeleting RemediationPhase = "Deleting"
)

// HostlabRemediationStatus shows how far a remediation has got.
type HostlabRemediationStatus struct {
	// conditions are Ready, which is false for as long as the object exists and says what is awaited, and Paused.
	// +optional
	// +listType=map
	// +listMapKey=type
	// +kubebuilder:validation:MaxItems=32
	Conditions []metav1.Condition `json:"conditions,omitempty"`

	// phase is Running while power cycles are to come, Waiting when none is,
	// and Deleting once the Machine is handed to its owner.
	// +optional
	Phase RemediationPhase `json:"phase,omitempty"`

	// retryCount is how many power cycles the machine has had.
	// +optional
	RetryCount *int32 `json:"retryCount,omitempty"`

	// lastRemediated is when the last of them ended.
	// +optional
	LastRemediated metav1.Time `json:"lastRemediated,omitempty,omitzero"`
}

// GetConditions returns the conditions of the remediation.
func (r *HostlabRemediation) GetConditions() []metav1.Condition { return r.Status.Conditions }

// SetConditions replaces the conditions of the remediation.
func (r *HostlabRemediation) SetConditions(conditions []metav1.Condition) {
	r.Status.Conditions = conditions
}

// HostlabRemediationList is a list of HostlabRemediation objects.
// +kubebuilder:object:root=true
type HostlabRemediationList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []HostlabRemediation `json:"items"`
}

// HostlabRemediationTemplate is what a MachineHealthCheck's spec.remediation.templateRef names.
// +kubebuilder:object:root=true
// +kubebuilder:resource:categories=cluster-api,shortName=hlrt
// +kubebuilder:printcolumn:name="Limit",type=integer,JSONPath=`.spec.template.spec.strategy.retryLimit`
// +kubebuilder:printcolumn:name="Timeout",type=integer,JSONPath=`.spec.template.spec.strategy.timeoutSeconds`
// +kubebuilder:printcolumn:name="FailedHost",type=string,JSONPath=`.spec.template.spec.strategy.failedHost`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type HostlabRemediationTemplate struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// spec holds the template.
	// +required
	Spec HostlabRemediationTemplateSpec `json:"spec,omitempty,omitzero"`
}

// HostlabRemediationTemplateSpec holds a template.
type HostlabRemediationTemplateSpec struct {
	// template is what each HostlabRemediation is made from.
	// +required
	Template HostlabRemediationTemplateResource `json:"template,omitempty,omitzero"`
}

// HostlabRemediationTemplateResource is what a HostlabRemediation is made from.
type HostlabRemediationTemplateResource struct {
	// metadata holds the labels and annotations of each HostlabRemediation.
	// +optional
	ObjectMeta clusterv1.ObjectMeta `json:"metadata,omitempty,omitzero"`

	// spec is the part of a HostlabRemediation's spec that users write.
	// +required
	Spec RemediationPolicy `json:"spec,omitempty,omitzero"`
}

// RemediationPolicy is the part of a HostlabRemediation's spec that users write.
type RemediationPolicy struct {
	// strategy says what to try before the Machine is replaced.
	// +required
	Strategy RemediationStrategy `json:"strategy,omitempty,omitzero"`
}

// HostlabRemediationTemplateList is a list of HostlabRemediationTemplate objects.
// +kubebuilder:object:root=true
type HostlabRemediationTemplateList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []HostlabRemediationTemplate `json:"items"`
}

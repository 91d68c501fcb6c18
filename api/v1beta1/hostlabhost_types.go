package v1beta1

import (
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// DetectedBootModeAnnotation holds the spec.bootMode that hostlab set, which tells it from one that a user chose.
const DetectedBootModeAnnotation = "infrastructure.cluster.x-k8s.io/hostlab-detected-boot-mode"

// HostlabHost is a server or a DPU that hostlab drives through its BMC. One machine holds it at a time.
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:categories=cluster-api,shortName=hlh
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name="Usage",type=string,JSONPath=`.spec.usage`
// +kubebuilder:printcolumn:name="Consumer",type=string,JSONPath=`.spec.consumerRef.name`
// +kubebuilder:printcolumn:name="State",type=string,JSONPath=`.spec.provisioning.state`
// +kubebuilder:printcolumn:name="Power",type=string,JSONPath=`.status.powerState`
// +kubebuilder:printcolumn:name="Model",type=string,JSONPath=`.status.hardware.model`
// +kubebuilder:printcolumn:name="DPU-Mode",type=string,priority=1,JSONPath=`.status.dpu.mode`
// +kubebuilder:printcolumn:name="In-Server",type=string,priority=1,JSONPath=`.spec.dpu.hostRef.name`
// +kubebuilder:printcolumn:name="Identity",type=string,priority=1,JSONPath=`.spec.identity`
// +kubebuilder:printcolumn:name="BMC",type=string,priority=1,JSONPath=`.spec.bmc.address`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Message",type=string,priority=1,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
// +kubebuilder:selectablefield:JSONPath=".spec.consumerRef.name"
// +kubebuilder:selectablefield:JSONPath=".spec.identity"
// +kubebuilder:selectablefield:JSONPath=".status.hardware.identity"
// +kubebuilder:selectablefield:JSONPath=".spec.bmc.address"
// +kubebuilder:selectablefield:JSONPath=".spec.dpu.hostRef.name"
// +kubebuilder:validation:XValidation:rule="!has(oldSelf.spec.consumerRef) || !has(self.spec.consumerRef) || self.spec.consumerRef == oldSelf.spec.consumerRef",message="spec.consumerRef cannot pass from one machine to another: delete the Machine that holds the host"
// +kubebuilder:validation:XValidation:rule="!has(oldSelf.spec.consumerRef) || !has(oldSelf.spec.identity) || (has(self.spec.identity) && self.spec.identity == oldSelf.spec.identity)",message="spec.identity cannot be changed or removed while the host is claimed"
// +kubebuilder:validation:XValidation:rule="!has(self.spec.dpu) || !has(self.spec.dpu.hostRef) || self.spec.dpu.hostRef.name != self.metadata.name",message="spec.dpu.hostRef names the server in which the card sits, not the card"
// +kubebuilder:validation:XValidation:rule="!has(self.spec.dpu) || !has(self.spec.architecture) || self.spec.architecture == 'arm64'",message="a host with spec.dpu is arm64"
type HostlabHost struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// spec says how to reach the server and what it may be used for, and records who holds it.
	// +required
	Spec HostlabHostSpec `json:"spec,omitempty,omitzero"`

	// status is what hostlab last read from the BMC.
	// +optional
	Status HostlabHostStatus `json:"status,omitempty,omitzero"`
}

// HostlabHostSpec says how to reach a server and what it may be used for.
type HostlabHostSpec struct {
	// bmc says how to reach the server's Redfish service.
	// +required
	BMC BMC `json:"bmc,omitempty,omitzero"`

	// usage says what hostlab may do. Available is consent to cut the server's power and overwrite its disk.
	// Maintenance keeps it from being claimed or powered on. An External server is only ever read.
	// +required
	Usage HostUsage `json:"usage,omitempty"`

	// architecture overrides what the BMC reports. If neither says, amd64 is assumed.
	// +optional
	Architecture Architecture `json:"architecture,omitempty"`

	// bootMACAddress is the NIC that is a machine's first interface. The default is the first that the BMC lists.
	// +optional
	BootMACAddress MACAddress `json:"bootMACAddress,omitempty"`

	// failureDomain is the Cluster API failure domain of the server.
	// +optional
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=256
	FailureDomain string `json:"failureDomain,omitempty"`

	// identity is the server's serial number, or else its UUID. Unless it is given, hostlab sets it
	// at first contact. Nothing is changed on a server that reports another.
	// +optional
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=256
	Identity string `json:"identity,omitempty"`

	// bootMode is the mode in which ISOs are booted. Unless it is given, hostlab sets it to the mode
	// that the server has, and follows changes to that while the host is not claimed.
	// +optional
	BootMode BootMode `json:"bootMode,omitempty"`

	// rootDevice picks the disk for a disk image. The default is the disk that hostlab last used,
	// else the smallest local one that holds the image.
	// +optional
	RootDevice RootDevice `json:"rootDevice,omitempty,omitzero"`

	// cleaning says how the root disk is erased, before a disk image is first installed and after each use.
	// Metadata erases the partition table, file system signatures and the config partition; Full, every byte.
	// +optional
	// +kubebuilder:default=Metadata
	Cleaning Cleaning `json:"cleaning,omitempty"`

	// dpu is for a BlueField: its server, its mode, and what hostlab may do to them.
	// +optional
	DPU DPU `json:"dpu,omitempty,omitzero"`

	// provisioning records what was done to the disk. hostlab sets it.
	// +optional
	Provisioning Provisioning `json:"provisioning,omitempty,omitzero"`

	// flash records the last install of a BFB on a BlueField. hostlab sets it.
	// +optional
	Flash Flash `json:"flash,omitempty,omitzero"`

	// modeChange records a change to a BlueField's mode. hostlab sets it. Remove it to try a failed change again.
	// +optional
	ModeChange ModeChange `json:"modeChange,omitempty,omitzero"`

	// consumerRef names the machine or hypervisor that holds the server. hostlab sets and removes it.
	// +optional
	ConsumerRef ConsumerReference `json:"consumerRef,omitempty,omitzero"`
}

// BMC says how to reach a Redfish service. With none of ca, fingerprint and InsecureSkip,
// its certificate must be signed by one of the manager's system roots.
// +kubebuilder:validation:XValidation:rule="[has(self.ca), has(self.fingerprint), self.peerVerification == 'InsecureSkip'].filter(set, set).size() <= 1",message="set at most one of ca, fingerprint and peerVerification: InsecureSkip"
type BMC struct {
	// address is a host, which means Redfish over HTTPS, an http or https URL, or one of Metal3's Redfish
	// forms. Where the BMC has several systems, it ends with the path of one: /redfish/v1/Systems/ID.
	// +required
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=1024
	// +kubebuilder:validation:XValidation:rule="!self.matches('^ *(?i)((ipmi|libvirt)([+][a-z]+)?://|([a-z0-9+-]+://)?([^/:]+|.[0-9a-f:.]+]):623(/| *$))')",message="IPMI is not supported: give the BMC's Redfish address, such as https://HOST"
	// +kubebuilder:validation:XValidation:rule="!self.contains('@')",message="must not hold credentials: put them in the Secret that credentialsRef names"
	Address string `json:"address,omitempty"`

	// credentialsRef names a Secret with the keys username and password.
	// +required
	CredentialsRef LocalReference `json:"credentialsRef,omitempty,omitzero"`

	// ca holds the PEM certificates of the authorities that may have signed the BMC's certificate.
	// +optional
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=65536
	CA string `json:"ca,omitempty"`

	// fingerprint is the SHA-256 of the one certificate to accept, whatever its names and dates.
	// The Ready condition shows that of a certificate which was refused.
	// +optional
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=256
	Fingerprint string `json:"fingerprint,omitempty"`

	// peerVerification says whether the certificate is checked.
	// +optional
	// +kubebuilder:default=Required
	PeerVerification PeerVerification `json:"peerVerification,omitempty"`

	// tlsProfile set to Legacy also allows TLS 1.0 and 1.1, RSA key exchange and old ciphers.
	// +optional
	// +kubebuilder:default=Modern
	TLSProfile TLSProfile `json:"tlsProfile,omitempty"`

	// bootMethod is how an ISO reaches the server. The default is what the address asks for,
	// else VirtualMedia where the BMC has it, else UEFIHTTP.
	// +optional
	BootMethod BootMethod `json:"bootMethod,omitempty"`

	// cdTarget is the Redfish boot target that means the virtual CD. The default depends on the vendor.
	// +optional
	CDTarget CDTarget `json:"cdTarget,omitempty"`
}

// HostUsage says what hostlab may do with a server.
// +kubebuilder:validation:Enum=Available;Maintenance;External
type HostUsage string

// The values of HostUsage.
const (
	HostAvailable   HostUsage = "Available"
	HostMaintenance HostUsage = "Maintenance"
	HostExternal    HostUsage = "External"
)

// TLSProfile says which forms of TLS are allowed.
// +kubebuilder:validation:Enum=Modern;Legacy
type TLSProfile string

// The values of TLSProfile.
const (
	TLSModern TLSProfile = "Modern"
	TLSLegacy TLSProfile = "Legacy"
)

// BootMethod is how an ISO reaches a server.
// +kubebuilder:validation:Enum=VirtualMedia;UEFIHTTP
type BootMethod string

// CDTarget is a Redfish boot target that can mean the virtual CD.
// +kubebuilder:validation:Enum=Cd;UsbCd
type CDTarget string

// BootMode is the firmware interface with which a server boots.
// +kubebuilder:validation:Enum=UEFI;Legacy
type BootMode string

// ConsumerReference names the holder of a host, in the same namespace. It has no UID, which a move would change.
type ConsumerReference struct {
	// kind is the kind of the holder.
	// +required
	// +kubebuilder:validation:Enum=HostlabMachine;HostlabHypervisor
	// +kubebuilder:validation:MaxLength=63
	Kind string `json:"kind,omitempty"`

	// name is the name of the holder.
	// +required
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	Name string `json:"name,omitempty"`

	// id is the holder's ID, which tells it from a later object of the same name.
	// +required
	ID ID `json:"id,omitempty"`
}

// HostlabHostStatus is what hostlab last read from a BMC.
type HostlabHostStatus struct {
	// conditions are Ready, Paused, and the MediaReady of the machine that holds the host, while that shows trouble.
	// +optional
	// +listType=map
	// +listMapKey=type
	// +kubebuilder:validation:MaxItems=32
	Conditions []metav1.Condition `json:"conditions,omitempty"`

	// powerState is absent while the BMC does not answer.
	// +optional
	PowerState PowerState `json:"powerState,omitempty"`

	// bmc describes the Redfish service.
	// +optional
	BMC BMCStatus `json:"bmc,omitempty,omitzero"`

	// hardware describes the server, from the BMC and the last inspection. What neither reports is absent.
	// +optional
	Hardware *Hardware `json:"hardware,omitempty"`

	// dpu is present if the host is a BlueField.
	// +optional
	DPU *DPUStatus `json:"dpu,omitempty"`

	// inspection is what the discovery ISO last saw.
	// +optional
	Inspection *Inspection `json:"inspection,omitempty"`
}

// BMCStatus describes a Redfish service.
type BMCStatus struct {
	// system is the Redfish path of the server.
	// +optional
	// +kubebuilder:validation:MaxLength=256
	System string `json:"system,omitempty"`

	// model is the model of the BMC.
	// +optional
	// +kubebuilder:validation:MaxLength=256
	Model string `json:"model,omitempty"`

	// firmware is the version of the BMC's firmware.
	// +optional
	// +kubebuilder:validation:MaxLength=256
	Firmware string `json:"firmware,omitempty"`

	// bootMethod is how an ISO would be booted. It is absent if none can be.
	// +optional
	BootMethod BootMethod `json:"bootMethod,omitempty"`

	// bootHint says what to check on this kind of BMC if an ISO is never fetched.
	// +optional
	// +kubebuilder:validation:MaxLength=1024
	BootHint string `json:"bootHint,omitempty"`
}

// Hardware describes a server.
type Hardware struct {
	// vendor is the maker of the server.
	// +optional
	// +kubebuilder:validation:MaxLength=256
	Vendor string `json:"vendor,omitempty"`

	// model is the model of the server.
	// +optional
	// +kubebuilder:validation:MaxLength=256
	Model string `json:"model,omitempty"`

	// identity is the serial number that the server reports, or else its UUID.
	// +optional
	// +kubebuilder:validation:MaxLength=256
	Identity string `json:"identity,omitempty"`

	// architecture is that of the processors.
	// +optional
	Architecture Architecture `json:"architecture,omitempty"`

	// cpus is the number of hardware threads.
	// +optional
	CPUs int32 `json:"cpus,omitempty"`

	// memory is the size of the memory.
	// +optional
	Memory *resource.Quantity `json:"memory,omitempty"`

	// nics are the network ports, in the BMC's order.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=256
	NICs []HostNIC `json:"nics,omitempty"`

	// disks are the BMC's physical drives until the server is inspected, and then what Linux sees.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=256
	Disks []HostDisk `json:"disks,omitempty"`
}

// HostNIC is a network port of a server.
type HostNIC struct {
	// macAddress is in lower case, with colons.
	// +required
	// +kubebuilder:validation:MaxLength=256
	MACAddress string `json:"macAddress,omitempty"`
}

// HostDisk is a drive of a server.
type HostDisk struct {
	// model is the model of the drive.
	// +optional
	// +kubebuilder:validation:MaxLength=256
	Model string `json:"model,omitempty"`

	// serial is the serial number of the drive.
	// +optional
	// +kubebuilder:validation:MaxLength=256
	Serial string `json:"serial,omitempty"`

	// wwn is the World Wide Name of the drive.
	// +optional
	// +kubebuilder:validation:MaxLength=256
	WWN string `json:"wwn,omitempty"`

	// path is where the drive is plugged in.
	// +optional
	// +kubebuilder:validation:MaxLength=256
	Path string `json:"path,omitempty"`

	// transport is NVMe, SATA, SCSI, Virtio or MMC; or USB, SAN or Other, which are never written.
	// +optional
	// +kubebuilder:validation:MaxLength=256
	Transport string `json:"transport,omitempty"`

	// size is the capacity of the drive.
	// +optional
	Size *resource.Quantity `json:"size,omitempty"`
}

// GetConditions returns the conditions of the host.
func (h *HostlabHost) GetConditions() []metav1.Condition { return h.Status.Conditions }

// SetConditions replaces the conditions of the host.
func (h *HostlabHost) SetConditions(conditions []metav1.Condition) { h.Status.Conditions = conditions }

// HostlabHostList is a list of HostlabHost objects.
// +kubebuilder:object:root=true
type HostlabHostList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []HostlabHost `json:"items"`
}

package v1beta1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// OpenShift describes an installation through the Assisted Installer.
// +kubebuilder:validation:XValidation:rule="has(self.version) || (has(self.releaseImage) && self.releaseImage.matches(':[0-9]+[.][0-9]+[^/@:]*$'))",message="set version, or a releaseImage whose tag is its version"
// +kubebuilder:validation:XValidation:rule="self.controlPlaneCount != 1 || !has(self.ingressAddress)",message="a single node answers on its own address: remove ingressAddress"
type OpenShift struct {
	// service is the Assisted service that installs the cluster.
	// +required
	Service AssistedService `json:"service,omitempty,omitzero"`

	// version is an OpenShift version that the service offers, such as "4.19". The default is the tag of releaseImage.
	// +optional
	// +kubebuilder:validation:MaxLength=128
	// +kubebuilder:validation:Pattern=`^[0-9]+\.[0-9]+[-+.0-9A-Za-z]*$`
	Version string `json:"version,omitempty"`

	// releaseImage is the pull specification of an OpenShift release.
	// +optional
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=512
	ReleaseImage string `json:"releaseImage,omitempty"`

	// architecture is that of the release. Only multi lets amd64 and arm64 machines mix.
	// The default is what the tag of releaseImage ends in, or else multi.
	// +optional
	Architecture ReleaseArchitecture `json:"architecture,omitempty"`

	// pullSecretRef names a Secret with the pull secret, under .dockerconfigjson or as its only key.
	// +required
	PullSecretRef LocalReference `json:"pullSecretRef,omitempty,omitzero"`

	// baseDomain follows the Cluster's name in its DNS names. If omitted, hostlab sets it to the network's domain.
	// +optional
	BaseDomain DomainName `json:"baseDomain,omitempty"`

	// ingressAddress is the address of *.apps. If omitted, it is allocated from the network.
	// The address of the API is spec.controlPlaneEndpoint.host.
	// +optional
	IngressAddress IP `json:"ingressAddress,omitempty"`

	// controlPlaneCount is the number of control-plane Machines that the installation waits for.
	// +optional
	// +kubebuilder:default=3
	// +kubebuilder:validation:Enum=1;3;4;5
	ControlPlaneCount int32 `json:"controlPlaneCount,omitempty"`

	// proxy is how the machines reach the outside, during discovery and afterwards.
	// +optional
	Proxy Proxy `json:"proxy,omitempty,omitzero"`

	// ntpServers are names or addresses, which are added to the machines' own time sources.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=16
	// +kubebuilder:validation:items:MaxLength=253
	// +kubebuilder:validation:items:Pattern=`^[^\s,]+$`
	NTPServers []string `json:"ntpServers,omitempty"`

	// sshAuthorizedKeys may log in as core, during discovery and afterwards.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=32
	// +kubebuilder:validation:items:MaxLength=8192
	SSHAuthorizedKeys []string `json:"sshAuthorizedKeys,omitempty"`

	// manifests are applied during the installation.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=64
	Manifests []ManifestSource `json:"manifests,omitempty"`

	// maxRetries is how often a machine that has failed is torn down and booted again. The default is 2.
	// A control-plane machine is tried again only until the installation has begun.
	// +optional
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=20
	MaxRetries *int32 `json:"maxRetries,omitempty"`

	// hostTimeoutSeconds is how long a machine has to register after its boot, and a worker to join after its disk is written.
	// +optional
	// +kubebuilder:default=2400
	// +kubebuilder:validation:Minimum=1
	HostTimeoutSeconds int32 `json:"hostTimeoutSeconds,omitempty"`
}

// ReleaseArchitecture is the CPU architecture of an OpenShift release.
// +kubebuilder:validation:Enum=amd64;arm64;multi
type ReleaseArchitecture string

// ReleaseMulti is a release for several architectures. The other values are those of Architecture.
const ReleaseMulti ReleaseArchitecture = "multi"

// AssistedService says how to reach an Assisted service.
// +kubebuilder:validation:XValidation:rule="!has(self.credentialsRef) || has(self.tokenURL) || self.url.matches('^https://api[.]openshift[.]com(/|$)')",message="credentialsRef needs tokenURL, unless url is https://api.openshift.com"
type AssistedService struct {
	// url is the root of the service, such as http://192.168.130.1:8090 or https://api.openshift.com.
	// +required
	// +kubebuilder:validation:MaxLength=1024
	// +kubebuilder:validation:Pattern=`^https?://[^/@\s]+(/\S*)?$`
	URL string `json:"url,omitempty"`

	// credentialsRef names a Secret with an offline token, under offlineToken or as its only key.
	// If omitted, the service is used with no authentication.
	// +optional
	CredentialsRef LocalReference `json:"credentialsRef,omitempty,omitzero"`

	// tokenURL is where the offline token is exchanged. For api.openshift.com, the default is Red Hat's single sign-on.
	// +optional
	// +kubebuilder:validation:MaxLength=1024
	// +kubebuilder:validation:Pattern=`^https?://[^/@\s]+(/\S*)?$`
	TokenURL string `json:"tokenURL,omitempty"`

	// ca has PEM certificates that are trusted besides the system's, for the service, its images and tokenURL.
	// +optional
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=65536
	CA string `json:"ca,omitempty"`
}

// Proxy describes an HTTP proxy.
type Proxy struct {
	// http is the URL of the proxy for plain HTTP.
	// +optional
	// +kubebuilder:validation:MaxLength=1024
	// +kubebuilder:validation:Pattern=`^http://\S+$`
	HTTP string `json:"http,omitempty"`

	// https is the URL of the proxy for HTTPS.
	// +optional
	// +kubebuilder:validation:MaxLength=1024
	// +kubebuilder:validation:Pattern=`^https?://\S+$`
	HTTPS string `json:"https,omitempty"`

	// noProxy are the domains, addresses and CIDRs that are reached directly.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=128
	// +kubebuilder:validation:items:MaxLength=253
	// +kubebuilder:validation:items:Pattern=`^[^\s,]+$`
	NoProxy []string `json:"noProxy,omitempty"`
}

// ManifestSource names an object each of whose keys is a manifest file, such as 50-chrony.yaml.
type ManifestSource struct {
	// kind is ConfigMap or Secret.
	// +optional
	// +kubebuilder:default=ConfigMap
	// +kubebuilder:validation:Enum=ConfigMap;Secret
	Kind string `json:"kind,omitempty"`

	LocalReference `json:",inline"`

	// folder is the installer's folder for the files.
	// +optional
	// +kubebuilder:default=openshift
	// +kubebuilder:validation:Enum=manifests;openshift
	Folder string `json:"folder,omitempty"`
}

// ClusterInstallation records what the Assisted service has, or had, of a cluster.
// +kubebuilder:validation:MinProperties=1
type ClusterInstallation struct {
	// requestTime is when the service was last asked to create or import the cluster. hostlab sends no second request while the first may be under way.
	// +optional
	RequestTime metav1.Time `json:"requestTime,omitempty,omitzero"`

	// assistedClusterID is the service's ID of the cluster. An import changes it.
	// +optional
	AssistedClusterID ID `json:"assistedClusterID,omitempty"`

	// openshiftClusterID is the cluster's own ID, with which it is imported.
	// +optional
	OpenShiftClusterID ID `json:"openshiftClusterID,omitempty"`

	// phase is Installing once the installation may have been started, and Installed once it is complete and its credentials are stored.
	// +optional
	// +kubebuilder:validation:Enum=Installing;Installed
	Phase ClusterPhase `json:"phase,omitempty"`
}

// ClusterPhase is how far the installation of a cluster has got.
type ClusterPhase string

// The values of ClusterPhase, in order.
const (
	ClusterInstalling ClusterPhase = "Installing"
	ClusterInstalled  ClusterPhase = "Installed"
)

// MachineInstallation records a machine's way into an OpenShift cluster.
// +kubebuilder:validation:MinProperties=1
type MachineInstallation struct {
	// phase is Discovering until the machine's host is matched, named and given its role and disk, and then Accepted.
	// Installing: the service may be writing its disk. Written: it has done so. Joined: the service is no longer needed.
	// Failed: the machine is torn down, unless its retries are used up.
	// +optional
	// +kubebuilder:validation:Enum=Discovering;Accepted;Installing;Written;Joined;Failed
	Phase MachinePhase `json:"phase,omitempty"`

	// phaseTime is when the phase began, or when hostlab last turned the machine back to its disk.
	// +optional
	PhaseTime metav1.Time `json:"phaseTime,omitempty,omitzero"`

	// assistedClusterID is the service's ID of the cluster with which the machine registers.
	// +optional
	AssistedClusterID ID `json:"assistedClusterID,omitempty"`

	// infraEnvID is the service's ID of the infra-env that is this machine's alone.
	// +optional
	InfraEnvID ID `json:"infraEnvID,omitempty"`

	// reboots counts how often the machine was turned back to its disk, having booted the ISO again.
	// +optional
	// +kubebuilder:validation:Minimum=1
	Reboots int32 `json:"reboots,omitempty"`

	// retries counts how often the machine was torn down.
	// +optional
	// +kubebuilder:validation:Minimum=1
	Retries int32 `json:"retries,omitempty"`

	// failure is why the last attempt failed.
	// +optional
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=4096
	Failure string `json:"failure,omitempty"`
}

// MachinePhase is how far a machine has got on its way into an OpenShift cluster.
type MachinePhase string

// The values of MachinePhase, in order.
const (
	MachineDiscovering MachinePhase = "Discovering"
	MachineAccepted    MachinePhase = "Accepted"
	MachineInstalling  MachinePhase = "Installing"
	MachineWritten     MachinePhase = "Written"
	MachineJoined      MachinePhase = "Joined"
	MachineFailed      MachinePhase = "Failed"
)

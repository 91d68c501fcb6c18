---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.21.0
  name: hostlabclusters.infrastructure.cluster.x-k8s.io
spec:
  group: infrastructure.cluster.x-k8s.io
  names:
    categories:
    - cluster-api
    kind: HostlabCluster
    listKind: HostlabClusterList
    plural: hostlabclusters
    shortNames:
    - hlc
    singular: hostlabcluster
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .metadata.labels['cluster\.x-k8s\.io/cluster-name']
      name: Cluster
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .spec.networkRef.name
      name: Network
      type: string
    - jsonPath: .spec.controlPlaneEndpoint.host
      name: Endpoint
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: 'HostlabCluster is the infrastructure of a Cluster: its network
          and its control-plane address.'
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: spec describes the cluster's infrastructure.
            properties:
              controlPlaneEndpoint:
                description: |-
                  controlPlaneEndpoint is where the API server is reached. An omitted host is allocated from the
                  network, and the port defaults to 6443. An endpoint on the Cluster wins over this one.
                minProperties: 1
                properties:
                  host:
                    description: host is the hostname on which the API server is serving.
                    maxLength: 512
                    minLength: 1
                    type: string
                  port:
                    description: port is the port on which the API server is serving.
                    format: int32
                    maximum: 65535
                    minimum: 1
                    type: integer
                type: object
              endpointReservation:
                default: Required
                description: |-
                  endpointReservation says whether an endpoint given as an IP address is reserved on the network.
                  Use None for an outside load balancer, or for the fixed address of a single machine.
                enum:
                - Required
                - None
                type: string
              id:
                description: id marks the addresses that the cluster holds. hostlab
                  sets it.
                maxLength: 36
                pattern: ^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$
                type: string
              installation:
                description: installation records how far the Assisted Installer has
                  got. hostlab sets it.
                minProperties: 1
                properties:
                  assistedClusterID:
                    description: assistedClusterID is the service's ID of the cluster.
                      An import changes it.
                    maxLength: 36
                    pattern: ^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$
                    type: string
                  openshiftClusterID:
                    description: openshiftClusterID is the cluster's own ID, with
                      which it is imported.
                    maxLength: 36
                    pattern: ^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$
                    type: string
                  phase:
                    description: phase is Installing once the installation may have
                      been started, and Installed once it is complete and its credentials
                      are stored.
                    enum:
                    - Installing
                    - Installed
                    type: string
                  requestTime:
                    description: requestTime is when the service was last asked to
                      create or import the cluster. hostlab sends no second request
                      while the first may be under way.
                    format: date-time
                    type: string
                type: object
              networkRef:
                description: networkRef names the HostlabNetwork of the control-plane
                  address and, by default, of the machines.
                properties:
                  name:
                    description: name is the name of the object.
                    maxLength: 253
                    minLength: 1
                    pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                    type: string
                required:
                - name
                type: object
              openshift:
                description: openshift installs the cluster through the Assisted Installer.
                properties:
                  architecture:
                    description: |-
                      architecture is that of the release. Only multi lets amd64 and arm64 machines mix.
                      The default is what the tag of releaseImage ends in, or else multi.
                    enum:
                    - amd64
                    - arm64
                    - multi
                    type: string
                  baseDomain:
                    description: baseDomain follows the Cluster's name in its DNS
                      names. If omitted, hostlab sets it to the network's domain.
                    maxLength: 253
                    minLength: 1
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                    type: string
                  controlPlaneCount:
                    default: 3
                    description: controlPlaneCount is the number of control-plane
                      Machines that the installation waits for.
                    enum:
                    - 1
                    - 3
                    - 4
                    - 5
                    format: int32
                    type: integer
                  hostTimeoutSeconds:
                    default: 2400
                    description: hostTimeoutSeconds is how long a machine has to register
                      after its boot, and a worker to join after its disk is written.
                    format: int32
                    minimum: 1
                    type: integer
                  ingressAddress:
                    description: |-
                      ingressAddress is the address of *.apps. If omitted, it is allocated from the network.
                      The address of the API is spec.controlPlaneEndpoint.host.
                    maxLength: 39
                    minLength: 2
                    type: string
                    x-kubernetes-validations:
                    - message: must be an IP address with no prefix length, such as
                        192.168.130.5
                      rule: isIP(self)
                  manifests:
                    description: manifests are applied during the installation.
                    items:
                      description: ManifestSource names an object each of whose keys
                        is a manifest file, such as 50-chrony.yaml.
                      properties:
                        folder:
                          default: openshift
                          description: folder is the installer's folder for the files.
                          enum:
                          - manifests
                          - openshift
                          type: string
                        kind:
                          default: ConfigMap
                          description: kind is ConfigMap or Secret.
                          enum:
                          - ConfigMap
                          - Secret
                          type: string
                        name:
                          description: name is the name of the object.
                          maxLength: 253
                          minLength: 1
                          pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                          type: string
                      required:
                      - name
                      type: object
                    maxItems: 64
                    type: array
                    x-kubernetes-list-type: atomic
                  maxRetries:
                    description: |-
                      maxRetries is how often a machine that has failed is torn down and booted again. The default is 2.
                      A control-plane machine is tried again only until the installation has begun.
                    format: int32
                    maximum: 20
                    minimum: 0
                    type: integer
                  ntpServers:
                    description: ntpServers are names or addresses, which are added
                      to the machines' own time sources.
                    items:
                      maxLength: 253
                      pattern: ^[^\s,]+$
                      type: string
                    maxItems: 16
                    type: array
                    x-kubernetes-list-type: atomic
                  proxy:
                    description: proxy is how the machines reach the outside, during
                      discovery and afterwards.
                    properties:
                      http:
                        description: http is the URL of the proxy for plain HTTP.
                        maxLength: 1024
                        pattern: ^http://\S+$
                        type: string
                      https:
                        description: https is the URL of the proxy for HTTPS.
                        maxLength: 1024
                        pattern: ^https?://\S+$
                        type: string
                      noProxy:
                        description: noProxy are the domains, addresses and CIDRs
                          that are reached directly.
                        items:
                          maxLength: 253
                          pattern: ^[^\s,]+$
                          type: string
                        maxItems: 128
                        type: array
                        x-kubernetes-list-type: atomic
                    type: object
                  pullSecretRef:
                    description: pullSecretRef names a Secret with the pull secret,
                      under .dockerconfigjson or as its only key.
                    properties:
                      name:
                        description: name is the name of the object.
                        maxLength: 253
                        minLength: 1
                        pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                        type: string
                    required:
                    - name
                    type: object
                  releaseImage:
                    description: releaseImage is the pull specification of an OpenShift
                      release.
                    maxLength: 512
                    minLength: 1
                    type: string
                  service:
                    description: service is the Assisted service that installs the
                      cluster.
                    properties:
                      ca:
                        description: ca has PEM certificates that are trusted besides
                          the system's, for the service, its images and tokenURL.
                        maxLength: 65536
                        minLength: 1
                        type: string
                      credentialsRef:
                        description: |-
                          credentialsRef names a Secret with an offline token, under offlineToken or as its only key.
                          If omitted, the service is used with no authentication.
                        properties:
                          name:
                            description: name is the name of the object.
                            maxLength: 253
                            minLength: 1
                            pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                            type: string
                        required:
                        - name
                        type: object
                      tokenURL:
                        description: tokenURL is where the offline token is exchanged.
                          For api.openshift.com, the default is Red Hat's single sign-on.
                        maxLength: 1024
                        pattern: ^https?://[^/@\s]+(/\S*)?$
                        type: string
                      url:
                        description: url is the root of the service, such as http://192.168.130.1:8090
                          or https://api.openshift.com.
                        maxLength: 1024
                        pattern: ^https?://[^/@\s]+(/\S*)?$
                        type: string
                    required:
                    - url
                    type: object
                    x-kubernetes-validations:
                    - message: credentialsRef needs tokenURL, unless url is https://api.openshift.com
                      rule: '!has(self.credentialsRef) || has(self.tokenURL) || self.url.matches(''^https://api[.]openshift[.]com(/|$)'')'
                  sshAuthorizedKeys:
                    description: sshAuthorizedKeys may log in as core, during discovery
                      and afterwards.
                    items:
                      maxLength: 8192
                      type: string
                    maxItems: 32
                    type: array
                    x-kubernetes-list-type: atomic
                  version:
                    description: version is an OpenShift version that the service
                      offers, such as "4.19". The default is the tag of releaseImage.
                    maxLength: 128
                    pattern: ^[0-9]+\.[0-9]+[-+.0-9A-Za-z]*$
                    type: string
                required:
                - pullSecretRef
                - service
                type: object
                x-kubernetes-validations:
                - message: set version, or a releaseImage whose tag is its version
                  rule: has(self.version) || (has(self.releaseImage) && self.releaseImage.matches(':[0-9]+[.][0-9]+[^/@:]*$'))
                - message: 'a single node answers on its own address: remove ingressAddress'
                  rule: self.controlPlaneCount != 1 || !has(self.ingressAddress)
              openshiftInstall:
                description: openshiftInstall supplies what openshift-install expects
                  of a platform that it does not know.
                properties:
                  domain:
                    description: domain is the cluster's name and base domain, under
                      which api, api-int and *.apps lie.
                    maxLength: 253
                    minLength: 1
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                    type: string
                required:
                - domain
                type: object
            required:
            - networkRef
            type: object
            x-kubernetes-validations:
            - message: set at most one of openshift and openshiftInstall
              rule: '!has(self.openshift) || !has(self.openshiftInstall)'
          status:
            description: status is what hostlab reports to Cluster API.
            properties:
              conditions:
                description: conditions are Ready, AcceptingWorkers and Paused.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                maxItems: 32
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              failureDomains:
                description: failureDomains are those of the hypervisors on the cluster's
                  network.
                items:
                  description: |-
                    FailureDomain is the Schema for Cluster API failure domains.
                    It allows controllers to understand how many failure domains a cluster can optionally span across.
                  properties:
                    attributes:
                      additionalProperties:
                        type: string
                      description: attributes is a free form map of attributes an
                        infrastructure provider might use or require.
                      type: object
                    controlPlane:
                      description: controlPlane determines if this failure domain
                        is suitable for use by control plane machines.
                      type: boolean
                    name:
                      description: name is the name of the failure domain.
                      maxLength: 256
                      minLength: 1
                      type: string
                  required:
                  - name
                  type: object
                maxItems: 100
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              forwardedTo:
                description: forwardedTo names the HostlabMachines to which the ports
                  of spec.openshiftInstall are forwarded.
                items:
                  maxLength: 63
                  type: string
                maxItems: 2048
                type: array
                x-kubernetes-list-type: atomic
              initialization:
                description: initialization tells Cluster API that the control-plane
                  endpoint is settled.
                properties:
                  provisioned:
                    description: provisioned is true once the object is ready for
                      use. It never reverts.
                    type: boolean
                type: object
              ready:
                description: ready repeats initialization.provisioned for readers
                  of Cluster API's v1beta1 contract.
                type: boolean
            type: object
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - message: spec.id cannot be changed or removed
          rule: '!has(oldSelf.spec.id) || (has(self.spec.id) && self.spec.id == oldSelf.spec.id)'
        - message: spec.networkRef and spec.controlPlaneEndpoint cannot be changed
            once the cluster is provisioned
          rule: '!oldSelf.?status.initialization.provisioned.orValue(false) || (self.spec.networkRef
            == oldSelf.spec.networkRef && (has(oldSelf.spec.controlPlaneEndpoint)
            ? has(self.spec.controlPlaneEndpoint) && self.spec.controlPlaneEndpoint
            == oldSelf.spec.controlPlaneEndpoint : !has(self.spec.controlPlaneEndpoint)))'
        - message: spec.openshift cannot be added or removed once hostlab has acted
            on the cluster
          rule: has(self.spec.openshift) == has(oldSelf.spec.openshift) || (!has(oldSelf.spec.installation)
            && !oldSelf.?status.initialization.provisioned.orValue(false))
        - message: the version, releaseImage, architecture and controlPlaneCount cannot
            be changed once the Assisted service has the cluster
          rule: '!oldSelf.spec.?installation.assistedClusterID.hasValue() || !has(self.spec.openshift)
            || !has(oldSelf.spec.openshift) || (self.spec.openshift.controlPlaneCount
            == oldSelf.spec.openshift.controlPlaneCount && (has(oldSelf.spec.openshift.version)
            ? has(self.spec.openshift.version) && self.spec.openshift.version == oldSelf.spec.openshift.version
            : !has(self.spec.openshift.version)) && (has(oldSelf.spec.openshift.releaseImage)
            ? has(self.spec.openshift.releaseImage) && self.spec.openshift.releaseImage
            == oldSelf.spec.openshift.releaseImage : !has(self.spec.openshift.releaseImage))
            && (has(oldSelf.spec.openshift.architecture) ? has(self.spec.openshift.architecture)
            && self.spec.openshift.architecture == oldSelf.spec.openshift.architecture
            : !has(self.spec.openshift.architecture)))'
        - message: the baseDomain and ingressAddress cannot be changed, nor spec.installation
            removed, once the installation has begun
          rule: '!oldSelf.spec.?installation.phase.hasValue() || !has(self.spec.openshift)
            || !has(oldSelf.spec.openshift) || (self.spec.?installation.phase.hasValue()
            && (has(oldSelf.spec.openshift.baseDomain) ? has(self.spec.openshift.baseDomain)
            && self.spec.openshift.baseDomain == oldSelf.spec.openshift.baseDomain
            : !has(self.spec.openshift.baseDomain)) && (has(oldSelf.spec.openshift.ingressAddress)
            ? has(self.spec.openshift.ingressAddress) && self.spec.openshift.ingressAddress
            == oldSelf.spec.openshift.ingressAddress : !has(self.spec.openshift.ingressAddress)))'
        - message: spec.openshiftInstall cannot be removed
          rule: '!has(oldSelf.spec.openshiftInstall) || has(self.spec.openshiftInstall)'
    served: true
    storage: true
    subresources:
      status: {}

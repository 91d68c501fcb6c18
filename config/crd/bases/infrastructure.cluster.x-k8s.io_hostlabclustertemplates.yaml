---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.21.0
  name: hostlabclustertemplates.infrastructure.cluster.x-k8s.io
spec:
  group: infrastructure.cluster.x-k8s.io
  names:
    categories:
    - cluster-api
    kind: HostlabClusterTemplate
    listKind: HostlabClusterTemplateList
    plural: hostlabclustertemplates
    shortNames:
    - hlct
    singular: hostlabclustertemplate
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.template.spec.networkRef.name
      name: Network
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: HostlabClusterTemplate is the pattern from which a ClusterClass
          makes HostlabClusters.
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
            description: spec holds the pattern.
            properties:
              template:
                description: template is copied into each HostlabCluster.
                properties:
                  metadata:
                    description: metadata holds the labels and annotations of each
                      HostlabCluster.
                    minProperties: 1
                    properties:
                      annotations:
                        additionalProperties:
                          type: string
                        description: |-
                          annotations is an unstructured key value map stored with a resource that may be
                          set by external tools to store and retrieve arbitrary metadata. They are not
                          queryable and should be preserved when modifying objects.
                          More info: http://kubernetes.io/docs/user-guide/annotations
                        type: object
                      labels:
                        additionalProperties:
                          type: string
                        description: |-
                          labels is a map of string keys and values that can be used to organize and categorize
                          (scope and select) objects. May match selectors of replication controllers
                          and services.
                          More info: http://kubernetes.io/docs/user-guide/labels
                        type: object
                    type: object
                  spec:
                    description: spec is the spec of each HostlabCluster.
                    properties:
                      controlPlaneEndpoint:
                        description: |-
                          controlPlaneEndpoint is where the API server is reached. An omitted host is allocated from the
                          network, and the port defaults to 6443. An endpoint on the Cluster wins over this one.
                        minProperties: 1
                        properties:
                          host:
                            description: host is the hostname on which the API server
                              is serving.
                            maxLength: 512
                            minLength: 1
                            type: string
                          port:
                            description: port is the port on which the API server
                              is serving.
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
                        description: id marks the addresses that the cluster holds.
                          hostlab sets it.
                        maxLength: 36
                        pattern: ^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$
                        type: string
                      installation:
                        description: installation records how far the Assisted Installer
                          has got. hostlab sets it.
                        minProperties: 1
                        properties:
                          assistedClusterID:
                            description: assistedClusterID is the service's ID of
                              the cluster. An import changes it.
                            maxLength: 36
                            pattern: ^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$
                            type: string
                          openshiftClusterID:
                            description: openshiftClusterID is the cluster's own ID,
                              with which it is imported.
                            maxLength: 36
                            pattern: ^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$
                            type: string
                          phase:
                            description: phase is Installing once the installation
                              may have been started, and Installed once it is complete
                              and its credentials are stored.
                            enum:
                            - Installing
                            - Installed
                            type: string
                          requestTime:
                            description: requestTime is when the service was last
                              asked to create or import the cluster. hostlab sends
                              no second request while the first may be under way.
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
                        description: openshift installs the cluster through the Assisted
                          Installer.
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
                            description: baseDomain follows the Cluster's name in
                              its DNS names. If omitted, hostlab sets it to the network's
                              domain.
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
                            description: hostTimeoutSeconds is how long a machine
                              has to register after its boot, and a worker to join
                              after its disk is written.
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
                            - message: must be an IP address with no prefix length,
                                such as 192.168.130.5
                              rule: isIP(self)
                          manifests:
                            description: manifests are applied during the installation.
                            items:
                              description: ManifestSource names an object each of
                                whose keys is a manifest file, such as 50-chrony.yaml.
                              properties:
                                folder:
                                  default: openshift
                                  description: folder is the installer's folder for
                                    the files.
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
                            description: ntpServers are names or addresses, which
                              are added to the machines' own time sources.
                            items:
                              maxLength: 253
                              pattern: ^[^\s,]+$
                              type: string
                            maxItems: 16
                            type: array
                            x-kubernetes-list-type: atomic
                          proxy:
                            description: proxy is how the machines reach the outside,
                              during discovery and afterwards.
                            properties:
                              http:
                                description: http is the URL of the proxy for plain
                                  HTTP.
                                maxLength: 1024
                                pattern: ^http://\S+$
                                type: string
                              https:
                                description: https is the URL of the proxy for HTTPS.
                                maxLength: 1024
                                pattern: ^https?://\S+$
                                type: string
                              noProxy:
                                description: noProxy are the domains, addresses and
                                  CIDRs that are reached directly.
                                items:
                                  maxLength: 253
                                  pattern: ^[^\s,]+$
                                  type: string
                                maxItems: 128
                                type: array
                                x-kubernetes-list-type: atomic
                            type: object
                          pullSecretRef:
                            description: pullSecretRef names a Secret with the pull
                              secret, under .dockerconfigjson or as its only key.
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
                            description: releaseImage is the pull specification of
                              an OpenShift release.
                            maxLength: 512
                            minLength: 1
                            type: string
                          service:
                            description: service is the Assisted service that installs
                              the cluster.
                            properties:
                              ca:
                                description: ca has PEM certificates that are trusted
                                  besides the system's, for the service, its images
                                  and tokenURL.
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
                                description: tokenURL is where the offline token is
                                  exchanged. For api.openshift.com, the default is
                                  Red Hat's single sign-on.
                                maxLength: 1024
                                pattern: ^https?://[^/@\s]+(/\S*)?$
                                type: string
                              url:
                                description: url is the root of the service, such
                                  as http://192.168.130.1:8090 or https://api.openshift.com.
                                maxLength: 1024
                                pattern: ^https?://[^/@\s]+(/\S*)?$
                                type: string
                            required:
                            - url
                            type: object
                            x-kubernetes-validations:
                            - message: credentialsRef needs tokenURL, unless url is
                                https://api.openshift.com
                              rule: '!has(self.credentialsRef) || has(self.tokenURL)
                                || self.url.matches(''^https://api[.]openshift[.]com(/|$)'')'
                          sshAuthorizedKeys:
                            description: sshAuthorizedKeys may log in as core, during
                              discovery and afterwards.
                            items:
                              maxLength: 8192
                              type: string
                            maxItems: 32
                            type: array
                            x-kubernetes-list-type: atomic
                          version:
                            description: version is an OpenShift version that the
                              service offers, such as "4.19". The default is the tag
                              of releaseImage.
                            maxLength: 128
                            pattern: ^[0-9]+\.[0-9]+[-+.0-9A-Za-z]*$
                            type: string
                        required:
                        - pullSecretRef
                        - service
                        type: object
                        x-kubernetes-validations:
                        - message: set version, or a releaseImage whose tag is its
                            version
                          rule: has(self.version) || (has(self.releaseImage) && self.releaseImage.matches(':[0-9]+[.][0-9]+[^/@:]*$'))
                        - message: 'a single node answers on its own address: remove
                            ingressAddress'
                          rule: self.controlPlaneCount != 1 || !has(self.ingressAddress)
                      openshiftInstall:
                        description: openshiftInstall supplies what openshift-install
                          expects of a platform that it does not know.
                        properties:
                          domain:
                            description: domain is the cluster's name and base domain,
                              under which api, api-int and *.apps lie.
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
                required:
                - spec
                type: object
                x-kubernetes-validations:
                - message: a template cannot set id or installation
                  rule: '!has(self.spec.id) && !has(self.spec.installation)'
            required:
            - template
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources: {}

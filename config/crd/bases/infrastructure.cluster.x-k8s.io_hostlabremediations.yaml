---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.21.0
  name: hostlabremediations.infrastructure.cluster.x-k8s.io
spec:
  group: infrastructure.cluster.x-k8s.io
  names:
    categories:
    - cluster-api
    kind: HostlabRemediation
    listKind: HostlabRemediationList
    plural: hostlabremediations
    shortNames:
    - hlr
    singular: hostlabremediation
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .metadata.labels['cluster\.x-k8s\.io/cluster-name']
      name: Cluster
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.retryCount
      name: Reboots
      type: integer
    - jsonPath: .spec.strategy.retryLimit
      name: Limit
      type: integer
    - jsonPath: .status.lastRemediated
      name: Last
      type: date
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
        description: |-
          HostlabRemediation asks for an unhealthy Machine to be rebooted, and replaced if that does not help.
          A MachineHealthCheck makes it from a template, names it after the Machine, and deletes it when the Node recovers.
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
            description: spec says what to try, and records what has been decided.
            properties:
              id:
                description: id tells this remediation from an earlier one of the
                  same Machine. hostlab sets it.
                maxLength: 36
                pattern: ^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$
                type: string
              progress:
                description: |-
                  progress records what has been decided. hostlab sets it. It is not in the status,
                  because backups and `clusterctl move` drop that.
                properties:
                  handOverMessage:
                    description: handOverMessage says why the Machine was handed to
                      its owner for replacement. No power cycle follows that.
                    maxLength: 8192
                    type: string
                  reboots:
                    description: reboots is how many power cycles have been asked
                      for. The machine counts those that it has had.
                    format: int32
                    minimum: 0
                    type: integer
                  since:
                    description: since is when the last of them was asked for.
                    format: date-time
                    type: string
                type: object
              strategy:
                description: strategy says what to try before the Machine is replaced.
                properties:
                  failedHost:
                    default: Reuse
                    description: |-
                      failedHost says what becomes of a HostlabHost that the power cycles did not fix. With Reuse it is cleaned
                      and may be claimed again. Retire puts it into Maintenance, so that the replacement lands elsewhere.
                    enum:
                    - Reuse
                    - Retire
                    type: string
                  retryLimit:
                    default: 2
                    description: retryLimit is the most power cycles that are tried,
                      the first included.
                    format: int32
                    maximum: 100
                    minimum: 1
                    type: integer
                  timeoutSeconds:
                    default: 300
                    description: timeoutSeconds is how long the Node has, from each
                      power-on, to become healthy.
                    format: int32
                    maximum: 86400
                    minimum: 1
                    type: integer
                  type:
                    default: Reboot
                    description: 'type is Reboot: a hard power cycle.'
                    enum:
                    - Reboot
                    type: string
                type: object
            required:
            - strategy
            type: object
          status:
            description: status shows how far the remediation has got.
            properties:
              conditions:
                description: conditions are Ready, which is false for as long as the
                  object exists and says what is awaited, and Paused.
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
              lastRemediated:
                description: lastRemediated is when the last of them ended.
                format: date-time
                type: string
              phase:
                description: |-
                  phase is Running while power cycles are to come, Waiting when none is,
                  and Deleting once the Machine is handed to its owner.
                enum:
                - Running
                - Waiting
                - Deleting
                type: string
              retryCount:
                description: retryCount is how many power cycles the machine has had.
                format: int32
                type: integer
            type: object
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - message: spec.id cannot be changed or removed
          rule: '!has(oldSelf.spec.id) || (has(self.spec.id) && self.spec.id == oldSelf.spec.id)'
    served: true
    storage: true
    subresources:
      status: {}

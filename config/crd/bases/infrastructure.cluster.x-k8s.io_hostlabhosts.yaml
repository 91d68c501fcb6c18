---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.21.0
  name: hostlabhosts.infrastructure.cluster.x-k8s.io
spec:
  group: infrastructure.cluster.x-k8s.io
  names:
    categories:
    - cluster-api
    kind: HostlabHost
    listKind: HostlabHostList
    plural: hostlabhosts
    shortNames:
    - hlh
    singular: hostlabhost
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .spec.usage
      name: Usage
      type: string
    - jsonPath: .spec.consumerRef.name
      name: Consumer
      type: string
    - jsonPath: .spec.provisioning.state
      name: State
      type: string
    - jsonPath: .status.powerState
      name: Power
      type: string
    - jsonPath: .status.hardware.model
      name: Model
      type: string
    - jsonPath: .status.dpu.mode
      name: DPU-Mode
      priority: 1
      type: string
    - jsonPath: .spec.dpu.hostRef.name
      name: In-Server
      priority: 1
      type: string
    - jsonPath: .spec.identity
      name: Identity
      priority: 1
      type: string
    - jsonPath: .spec.bmc.address
      name: BMC
      priority: 1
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
        description: HostlabHost is a server or a DPU that hostlab drives through
          its BMC. One machine holds it at a time.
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
            description: spec says how to reach the server and what it may be used
              for, and records who holds it.
            properties:
              architecture:
                description: architecture overrides what the BMC reports. If neither
                  says, amd64 is assumed.
                enum:
                - amd64
                - arm64
                type: string
              bmc:
                description: bmc says how to reach the server's Redfish service.
                properties:
                  address:
                    description: |-
                      address is a host, which means Redfish over HTTPS, an http or https URL, or one of Metal3's Redfish
                      forms. Where the BMC has several systems, it ends with the path of one: /redfish/v1/Systems/ID.
                    maxLength: 1024
                    minLength: 1
                    type: string
                    x-kubernetes-validations:
                    - message: 'IPMI is not supported: give the BMC''s Redfish address,
                        such as https://HOST'
                      rule: '!self.matches(''^ *(?i)((ipmi|libvirt)([+][a-z]+)?://|([a-z0-9+-]+://)?([^/:]+|.[0-9a-f:.]+]):623(/|
                        *$))'')'
                    - message: 'must not hold credentials: put them in the Secret
                        that credentialsRef names'
                      rule: '!self.contains(''@'')'
                  bootMethod:
                    description: |-
                      bootMethod is how an ISO reaches the server. The default is what the address asks for,
                      else VirtualMedia where the BMC has it, else UEFIHTTP.
                    enum:
                    - VirtualMedia
                    - UEFIHTTP
                    type: string
                  ca:
                    description: ca holds the PEM certificates of the authorities
                      that may have signed the BMC's certificate.
                    maxLength: 65536
                    minLength: 1
                    type: string
                  cdTarget:
                    description: cdTarget is the Redfish boot target that means the
                      virtual CD. The default depends on the vendor.
                    enum:
                    - Cd
                    - UsbCd
                    type: string
                  credentialsRef:
                    description: credentialsRef names a Secret with the keys username
                      and password.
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
                  fingerprint:
                    description: |-
                      fingerprint is the SHA-256 of the one certificate to accept, whatever its names and dates.
                      The Ready condition shows that of a certificate which was refused.
                    maxLength: 256
                    minLength: 1
                    type: string
                  peerVerification:
                    default: Required
                    description: peerVerification says whether the certificate is
                      checked.
                    enum:
                    - Required
                    - InsecureSkip
                    type: string
                  tlsProfile:
                    default: Modern
                    description: tlsProfile set to Legacy also allows TLS 1.0 and
                      1.1, RSA key exchange and old ciphers.
                    enum:
                    - Modern
                    - Legacy
                    type: string
                required:
                - address
                - credentialsRef
                type: object
                x-kubernetes-validations:
                - message: 'set at most one of ca, fingerprint and peerVerification:
                    InsecureSkip'
                  rule: '[has(self.ca), has(self.fingerprint), self.peerVerification
                    == ''InsecureSkip''].filter(set, set).size() <= 1'
              bootMACAddress:
                description: bootMACAddress is the NIC that is a machine's first interface.
                  The default is the first that the BMC lists.
                maxLength: 17
                type: string
                x-kubernetes-validations:
                - message: must be a unicast MAC address, such as 52:54:00:12:34:56
                  rule: self.matches('^[0-9a-fA-F][02468aceACE]((:[0-9a-fA-F]{2}){5}|(-[0-9a-fA-F]{2}){5})$')
              bootMode:
                description: |-
                  bootMode is the mode in which ISOs are booted. Unless it is given, hostlab sets it to the mode
                  that the server has, and follows changes to that while the host is not claimed.
                enum:
                - UEFI
                - Legacy
                type: string
              cleaning:
                default: Metadata
                description: |-
                  cleaning says how the root disk is erased, before a disk image is first installed and after each use.
                  Metadata erases the partition table, file system signatures and the config partition; Full, every byte.
                enum:
                - Metadata
                - Full
                - Disabled
                type: string
              consumerRef:
                description: consumerRef names the machine or hypervisor that holds
                  the server. hostlab sets and removes it.
                properties:
                  id:
                    description: id is the holder's ID, which tells it from a later
                      object of the same name.
                    maxLength: 36
                    pattern: ^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$
                    type: string
                  kind:
                    description: kind is the kind of the holder.
                    enum:
                    - HostlabMachine
                    - HostlabHypervisor
                    maxLength: 63
                    type: string
                  name:
                    description: name is the name of the holder.
                    maxLength: 253
                    minLength: 1
                    type: string
                required:
                - id
                - kind
                - name
                type: object
              dpu:
                description: 'dpu is for a BlueField: its server, its mode, and what
                  hostlab may do to them.'
                properties:
                  factoryPassword:
                    default: Keep
                    description: |-
                      factoryPassword set to Change lets hostlab log in with the factory's password,
                      if the one in bmc.credentialsRef is refused, and replace it with that one.
                    enum:
                    - Keep
                    - Change
                    type: string
                  hostRef:
                    description: |-
                      hostRef names the HostlabHost of the server in which the card sits. Without it, hostlab
                      can neither protect one of the two from the other, nor power the server for the card.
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
                  mode:
                    description: |-
                      mode is DPU, in which the Arm cores run a system, or NIC, in which no machine can claim the card.
                      A change takes a cold boot of the server. If omitted, the mode is left as it is.
                    enum:
                    - DPU
                    - NIC
                    type: string
                  serverDisruption:
                    default: Forbid
                    description: |-
                      serverDisruption set to Allow lets hostlab restart, flash or shut down the card, which cuts the server
                      off its network, and power-cycle the server for a change of mode, while that server is in use.
                    enum:
                    - Forbid
                    - Allow
                    type: string
                type: object
              failureDomain:
                description: failureDomain is the Cluster API failure domain of the
                  server.
                maxLength: 256
                minLength: 1
                type: string
              flash:
                description: flash records the last install of a BFB on a BlueField.
                  hostlab sets it.
                properties:
                  bmcStart:
                    description: bmcStart is when the BMC had last started, by its
                      own clock. One that restarts forgets its tasks.
                    maxLength: 256
                    type: string
                  bootMark:
                    description: bootMark changes when the card boots. It and osVersion
                      tell the new system from the old.
                    maxLength: 256
                    type: string
                  earlierTasks:
                    description: earlierTasks are the IDs of the tasks that the BMC
                      had before the submission, none of which can be this flash.
                    items:
                      maxLength: 256
                      type: string
                    maxItems: 1024
                    type: array
                    x-kubernetes-list-type: atomic
                  holderID:
                    description: holderID is the ID of the machine for which the card
                      is flashed.
                    maxLength: 36
                    pattern: ^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$
                    type: string
                  message:
                    description: message says why the flash failed, or why the BMC
                      last refused it.
                    maxLength: 4096
                    type: string
                  osVersion:
                    description: osVersion is that of the system which the card had.
                    maxLength: 256
                    type: string
                  phase:
                    description: phase is recorded before the step that it names is
                      sent.
                    enum:
                    - Preparing
                    - Submitting
                    - Transferring
                    - Installing
                    - Booting
                    - Installed
                    - Failed
                    type: string
                  since:
                    description: since is when the phase began.
                    format: date-time
                    type: string
                  task:
                    description: task is the Redfish path of the BMC's task. It is
                      absent if the BMC lost that before it completed.
                    maxLength: 1024
                    type: string
                required:
                - holderID
                - phase
                - since
                type: object
              identity:
                description: |-
                  identity is the server's serial number, or else its UUID. Unless it is given, hostlab sets it
                  at first contact. Nothing is changed on a server that reports another.
                maxLength: 256
                minLength: 1
                type: string
              modeChange:
                description: modeChange records a change to a BlueField's mode. hostlab
                  sets it. Remove it to try a failed change again.
                properties:
                  mode:
                    description: mode is the one to which the card is being changed.
                    enum:
                    - DPU
                    - NIC
                    type: string
                  phase:
                    description: phase is recorded before the step that it names is
                      sent.
                    enum:
                    - Staged
                    - PoweringOff
                    - PoweringOn
                    - Verifying
                    type: string
                  since:
                    description: since is when the phase began.
                    format: date-time
                    type: string
                required:
                - mode
                - phase
                - since
                type: object
              provisioning:
                description: provisioning records what was done to the disk. hostlab
                  sets it.
                properties:
                  architecture:
                    description: architecture is that of the discovery ISO.
                    enum:
                    - amd64
                    - arm64
                    type: string
                  bootMark:
                    description: bootMark is what the host showed just before its
                      first boot from disk. It tells whether that boot was sent.
                    maxLength: 256
                    type: string
                  cleaning:
                    description: cleaning is what spec.cleaning was when the root
                      disk was chosen.
                    enum:
                    - Metadata
                    - Full
                    - Disabled
                    type: string
                  diskSerial:
                    description: diskSerial is the serial number of the root disk.
                      It and diskWWN pass from one holder to the next.
                    maxLength: 1024
                    type: string
                  diskWWN:
                    description: diskWWN is the World Wide Name of the root disk.
                    maxLength: 1024
                    type: string
                  holderID:
                    description: holderID is the ID of the holder for which this was
                      done.
                    maxLength: 36
                    pattern: ^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$
                    type: string
                  imageChecksum:
                    description: imageChecksum is that of the image which is written,
                      or is about to be.
                    maxLength: 512
                    type: string
                  interfacesChecksum:
                    description: interfacesChecksum is that of the machine's spec.interfaces,
                      from which the network configuration on the disk is made.
                    maxLength: 512
                    type: string
                  network:
                    description: network is the static address of the discovery ISO.
                      Without it, that uses DHCP.
                    properties:
                      address:
                        description: address has a prefix length.
                        maxLength: 64
                        type: string
                      gateway:
                        description: gateway is that of the default route.
                        maxLength: 64
                        type: string
                      macAddress:
                        description: macAddress names the NIC.
                        maxLength: 17
                        type: string
                        x-kubernetes-validations:
                        - message: must be a unicast MAC address, such as 52:54:00:12:34:56
                          rule: self.matches('^[0-9a-fA-F][02468aceACE]((:[0-9a-fA-F]{2}){5}|(-[0-9a-fA-F]{2}){5})$')
                      nameservers:
                        description: nameservers are IP addresses.
                        items:
                          maxLength: 64
                          type: string
                        maxItems: 64
                        type: array
                        x-kubernetes-list-type: atomic
                    required:
                    - address
                    - macAddress
                    type: object
                  since:
                    description: since is when the state began.
                    format: date-time
                    type: string
                  stampID:
                    description: stampID is the ID that the last install left on the
                      disk. It is absent once the disk is clean.
                    maxLength: 36
                    pattern: ^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$
                    type: string
                  state:
                    description: state is recorded before the step that it names is
                      sent.
                    enum:
                    - Inspecting
                    - Cleaning
                    - Installing
                    - Installed
                    - Starting
                    - Provisioned
                    - Deprovisioning
                    - Erasing
                    - Erased
                    - Clean
                    - Released
                    type: string
                required:
                - holderID
                - since
                - state
                type: object
              rootDevice:
                description: |-
                  rootDevice picks the disk for a disk image. The default is the disk that hostlab last used,
                  else the smallest local one that holds the image.
                minProperties: 1
                properties:
                  maxSizeGiB:
                    description: maxSizeGiB is the greatest capacity.
                    format: int32
                    minimum: 1
                    type: integer
                  minSizeGiB:
                    description: minSizeGiB is the least capacity.
                    format: int32
                    minimum: 1
                    type: integer
                  model:
                    description: model is any part of the model of the disk.
                    maxLength: 256
                    minLength: 1
                    pattern: \S
                    type: string
                  path:
                    description: path is where the disk is plugged in, as status.hardware.disks
                      shows it.
                    maxLength: 256
                    minLength: 1
                    type: string
                    x-kubernetes-validations:
                    - message: 'a /dev name can mean another disk at each boot: use
                        serial, wwn, or a path such as pci-0000:00:17.0-ata-1'
                      rule: '!self.startsWith(''/dev/'') || self.startsWith(''/dev/disk/by-path/'')'
                  serial:
                    description: serial is the serial number of the disk.
                    maxLength: 256
                    minLength: 1
                    type: string
                  wwn:
                    description: wwn is the World Wide Name of the disk, with or without
                      0x, naa. or eui. before it.
                    maxLength: 256
                    minLength: 1
                    type: string
                type: object
              usage:
                description: |-
                  usage says what hostlab may do. Available is consent to cut the server's power and overwrite its disk.
                  Maintenance keeps it from being claimed or powered on. An External server is only ever read.
                enum:
                - Available
                - Maintenance
                - External
                type: string
            required:
            - bmc
            - usage
            type: object
          status:
            description: status is what hostlab last read from the BMC.
            properties:
              bmc:
                description: bmc describes the Redfish service.
                properties:
                  bootHint:
                    description: bootHint says what to check on this kind of BMC if
                      an ISO is never fetched.
                    maxLength: 1024
                    type: string
                  bootMethod:
                    description: bootMethod is how an ISO would be booted. It is absent
                      if none can be.
                    enum:
                    - VirtualMedia
                    - UEFIHTTP
                    type: string
                  firmware:
                    description: firmware is the version of the BMC's firmware.
                    maxLength: 256
                    type: string
                  model:
                    description: model is the model of the BMC.
                    maxLength: 256
                    type: string
                  system:
                    description: system is the Redfish path of the server.
                    maxLength: 256
                    type: string
                type: object
              conditions:
                description: conditions are Ready, Paused, and the MediaReady of the
                  machine that holds the host, while that shows trouble.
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
              dpu:
                description: dpu is present if the host is a BlueField.
                properties:
                  firmware:
                    description: firmware has the versions of the card's parts.
                    items:
                      description: FirmwareVersion is the version of one part of a
                        card.
                      properties:
                        name:
                          description: name is the BMC's name for the part, such as
                            DPU_NIC.
                          maxLength: 256
                          type: string
                        version:
                          description: version is as the BMC reports it.
                          maxLength: 256
                          type: string
                      required:
                      - name
                      - version
                      type: object
                    maxItems: 256
                    type: array
                    x-kubernetes-list-type: atomic
                  mode:
                    description: mode is the one that the card is in. It is absent
                      if the BMC does not say.
                    enum:
                    - DPU
                    - NIC
                    type: string
                  oobMACAddress:
                    description: oobMACAddress is that of the out-of-band port, which
                      is a machine's first interface by default.
                    maxLength: 256
                    type: string
                  transferProtocols:
                    description: transferProtocols are those by which the BMC can
                      fetch a BFB. hostlab needs HTTP or HTTPS.
                    items:
                      maxLength: 256
                      type: string
                    maxItems: 256
                    type: array
                    x-kubernetes-list-type: atomic
                type: object
              hardware:
                description: hardware describes the server, from the BMC and the last
                  inspection. What neither reports is absent.
                properties:
                  architecture:
                    description: architecture is that of the processors.
                    enum:
                    - amd64
                    - arm64
                    type: string
                  cpus:
                    description: cpus is the number of hardware threads.
                    format: int32
                    type: integer
                  disks:
                    description: disks are the BMC's physical drives until the server
                      is inspected, and then what Linux sees.
                    items:
                      description: HostDisk is a drive of a server.
                      properties:
                        model:
                          description: model is the model of the drive.
                          maxLength: 256
                          type: string
                        path:
                          description: path is where the drive is plugged in.
                          maxLength: 256
                          type: string
                        serial:
                          description: serial is the serial number of the drive.
                          maxLength: 256
                          type: string
                        size:
                          anyOf:
                          - type: integer
                          - type: string
                          description: size is the capacity of the drive.
                          pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                          x-kubernetes-int-or-string: true
                        transport:
                          description: transport is NVMe, SATA, SCSI, Virtio or MMC;
                            or USB, SAN or Other, which are never written.
                          maxLength: 256
                          type: string
                        wwn:
                          description: wwn is the World Wide Name of the drive.
                          maxLength: 256
                          type: string
                      type: object
                    maxItems: 256
                    type: array
                    x-kubernetes-list-type: atomic
                  identity:
                    description: identity is the serial number that the server reports,
                      or else its UUID.
                    maxLength: 256
                    type: string
                  memory:
                    anyOf:
                    - type: integer
                    - type: string
                    description: memory is the size of the memory.
                    pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                    x-kubernetes-int-or-string: true
                  model:
                    description: model is the model of the server.
                    maxLength: 256
                    type: string
                  nics:
                    description: nics are the network ports, in the BMC's order.
                    items:
                      description: HostNIC is a network port of a server.
                      properties:
                        macAddress:
                          description: macAddress is in lower case, with colons.
                          maxLength: 256
                          type: string
                      required:
                      - macAddress
                      type: object
                    maxItems: 256
                    type: array
                    x-kubernetes-list-type: atomic
                  vendor:
                    description: vendor is the maker of the server.
                    maxLength: 256
                    type: string
                type: object
              inspection:
                description: inspection is what the discovery ISO last saw.
                properties:
                  cpus:
                    description: cpus is the number of hardware threads.
                    format: int32
                    type: integer
                  disks:
                    description: disks are the block devices.
                    items:
                      description: HostDisk is a drive of a server.
                      properties:
                        model:
                          description: model is the model of the drive.
                          maxLength: 256
                          type: string
                        path:
                          description: path is where the drive is plugged in.
                          maxLength: 256
                          type: string
                        serial:
                          description: serial is the serial number of the drive.
                          maxLength: 256
                          type: string
                        size:
                          anyOf:
                          - type: integer
                          - type: string
                          description: size is the capacity of the drive.
                          pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                          x-kubernetes-int-or-string: true
                        transport:
                          description: transport is NVMe, SATA, SCSI, Virtio or MMC;
                            or USB, SAN or Other, which are never written.
                          maxLength: 256
                          type: string
                        wwn:
                          description: wwn is the World Wide Name of the drive.
                          maxLength: 256
                          type: string
                      type: object
                    maxItems: 256
                    type: array
                    x-kubernetes-list-type: atomic
                  memory:
                    anyOf:
                    - type: integer
                    - type: string
                    description: memory is the size of the memory that Linux can use.
                    pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                    x-kubernetes-int-or-string: true
                  nics:
                    description: nics are the network ports.
                    items:
                      description: HostNIC is a network port of a server.
                      properties:
                        macAddress:
                          description: macAddress is in lower case, with colons.
                          maxLength: 256
                          type: string
                      required:
                      - macAddress
                      type: object
                    maxItems: 256
                    type: array
                    x-kubernetes-list-type: atomic
                type: object
              powerState:
                description: powerState is absent while the BMC does not answer.
                enum:
                - "On"
                - "Off"
                - Paused
                type: string
            type: object
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - message: 'spec.consumerRef cannot pass from one machine to another: delete
            the Machine that holds the host'
          rule: '!has(oldSelf.spec.consumerRef) || !has(self.spec.consumerRef) ||
            self.spec.consumerRef == oldSelf.spec.consumerRef'
        - message: spec.identity cannot be changed or removed while the host is claimed
          rule: '!has(oldSelf.spec.consumerRef) || !has(oldSelf.spec.identity) ||
            (has(self.spec.identity) && self.spec.identity == oldSelf.spec.identity)'
        - message: spec.dpu.hostRef names the server in which the card sits, not the
            card
          rule: '!has(self.spec.dpu) || !has(self.spec.dpu.hostRef) || self.spec.dpu.hostRef.name
            != self.metadata.name'
        - message: a host with spec.dpu is arm64
          rule: '!has(self.spec.dpu) || !has(self.spec.architecture) || self.spec.architecture
            == ''arm64'''
    selectableFields:
    - jsonPath: .spec.consumerRef.name
    - jsonPath: .spec.identity
    - jsonPath: .status.hardware.identity
    - jsonPath: .spec.bmc.address
    - jsonPath: .spec.dpu.hostRef.name
    served: true
    storage: true
    subresources:
      status: {}

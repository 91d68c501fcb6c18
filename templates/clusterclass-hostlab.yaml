# Written by `make generate` from templates/classes/hostlab. docs/templates.md explains the variables.
apiVersion: cluster.x-k8s.io/v1beta2
kind: ClusterClass
metadata:
  name: hostlab
spec:
  controlPlane:
    healthCheck:
      checks:
        nodeStartupTimeoutSeconds: 7200
        unhealthyNodeConditions:
          - status: Unknown
            timeoutSeconds: 600
            type: Ready
          - status: "False"
            timeoutSeconds: 7200
            type: Ready
      remediation:
        templateRef:
          apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
          kind: HostlabRemediationTemplate
          name: hostlab
        triggerIf:
          unhealthyLessThanOrEqualTo: 1
    machineInfrastructure:
      templateRef:
        apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
        kind: HostlabMachineTemplate
        name: hostlab-vm
    templateRef:
      apiVersion: controlplane.cluster.x-k8s.io/v1beta2
      kind: KubeadmControlPlaneTemplate
      name: hostlab-control-plane
  infrastructure:
    templateRef:
      apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
      kind: HostlabClusterTemplate
      name: hostlab
  patches:
    - definitions:
        - jsonPatches:
            - op: add
              path: /spec/template/spec/networkRef/name
              valueFrom:
                variable: network
          selector:
            apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
            kind: HostlabClusterTemplate
            matchResources:
              infrastructureCluster: true
      name: network
    - definitions:
        - jsonPatches:
            - op: add
              path: /spec/template/spec/image
              valueFrom:
                variable: image
            - op: add
              path: /spec/template/spec/architecture
              valueFrom:
                variable: architecture
          selector:
            apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
            kind: HostlabMachineTemplate
            matchResources:
              controlPlane: true
              machineDeploymentClass:
                names:
                  - vm
                  - server
      name: image
    - definitions:
        - jsonPatches:
            - op: add
              path: /spec/template/spec/vm/cpus
              valueFrom:
                variable: vm.cpus
            - op: add
              path: /spec/template/spec/vm/memory
              valueFrom:
                variable: vm.memory
            - op: add
              path: /spec/template/spec/vm/disk
              valueFrom:
                variable: vm.disk
          selector:
            apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
            kind: HostlabMachineTemplate
            matchResources:
              controlPlane: true
              machineDeploymentClass:
                names:
                  - vm
      name: vm
    - definitions:
        - jsonPatches:
            - op: add
              path: /spec/template/spec/host/selector
              valueFrom:
                template: 'matchLabels: {{ toJson .hostLabels }}'
          selector:
            apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
            kind: HostlabMachineTemplate
            matchResources:
              machineDeploymentClass:
                names:
                  - server
      enabledIf: '{{ if .hostLabels }}true{{ end }}'
      name: hostLabels
    - definitions:
        - jsonPatches:
            - op: add
              path: /spec/template/spec/kubeadmConfigSpec/clusterConfiguration/controllerManager
              valueFrom:
                template: 'extraArgs: [{name: leader-elect, value: {{ toJson .leaderElection }}}]'
            - op: add
              path: /spec/template/spec/kubeadmConfigSpec/clusterConfiguration/scheduler
              valueFrom:
                template: 'extraArgs: [{name: leader-elect, value: {{ toJson .leaderElection }}}]'
            - op: add
              path: /spec/template/spec/kubeadmConfigSpec/files/-
              valueFrom:
                template: |
                  path: /etc/hostlab/pod-network.env
                  content: |
                    POD_NETWORK={{ .podNetwork }}
                    POD_CIDR={{ first (dig "network" "pods" (list "") .builtin.cluster) }}
                    CONTROL_PLANE_HOST={{ `{{ ds.meta_data.control_plane_host }}` }}
                    NODE_NAME={{ `{{ ds.meta_data.local_hostname }}` }}
            - op: add
              path: /spec/template/spec/kubeadmConfigSpec/files/-
              valueFrom:
                template: |
                  path: /root/.ssh/authorized_keys
                  permissions: "0600"
                  append: true
                  content: {{ printf "# {%% raw %%}The key from the cluster template\n%s\n# {%% endraw %%}ends here.\n" (trim .sshKey) | toJson }}
          selector:
            apiVersion: controlplane.cluster.x-k8s.io/v1beta2
            kind: KubeadmControlPlaneTemplate
            matchResources:
              controlPlane: true
        - jsonPatches:
            - op: add
              path: /spec/template/spec/files
              value: []
            - op: add
              path: /spec/template/spec/files/-
              valueFrom:
                template: |
                  path: /etc/hostlab/pod-network.env
                  content: |
                    POD_NETWORK={{ .podNetwork }}
                    POD_CIDR={{ first (dig "network" "pods" (list "") .builtin.cluster) }}
                    CONTROL_PLANE_HOST={{ `{{ ds.meta_data.control_plane_host }}` }}
                    NODE_NAME={{ `{{ ds.meta_data.local_hostname }}` }}
            - op: add
              path: /spec/template/spec/files/-
              valueFrom:
                template: |
                  path: /root/.ssh/authorized_keys
                  permissions: "0600"
                  append: true
                  content: {{ printf "# {%% raw %%}The key from the cluster template\n%s\n# {%% endraw %%}ends here.\n" (trim .sshKey) | toJson }}
          selector:
            apiVersion: bootstrap.cluster.x-k8s.io/v1beta2
            kind: KubeadmConfigTemplate
            matchResources:
              machineDeploymentClass:
                names:
                  - vm
                  - server
      name: kubeadm
  variables:
    - name: image
      required: true
      schema:
        openAPIV3Schema:
          description: The node image, and the digest of the file as it is served.
          properties:
            checksum:
              pattern: ^(?i)((sha256:)?[0-9a-f]{64}|(sha512:)?[0-9a-f]{128})$
              type: string
            url:
              pattern: ^(https?://[^/]|file:///)
              type: string
          required:
            - url
            - checksum
          type: object
    - name: network
      required: false
      schema:
        openAPIV3Schema:
          default: lab
          description: The HostlabNetwork of the machines and of the control-plane address.
          maxLength: 253
          type: string
          x-kubernetes-validations:
            - message: a cluster cannot change its network
              rule: self == oldSelf
    - name: architecture
      required: false
      schema:
        openAPIV3Schema:
          default: amd64
          description: The CPU architecture of the image.
          enum:
            - amd64
            - arm64
          type: string
    - name: vm
      required: false
      schema:
        openAPIV3Schema:
          default: {}
          description: The size of a VM. The control plane and each MachineDeployment may override it.
          properties:
            cpus:
              default: 2
              maximum: 255
              minimum: 1
              type: integer
            disk:
              default: 20Gi
              type: string
            memory:
              default: 4Gi
              type: string
          type: object
    - name: hostLabels
      required: false
      schema:
        openAPIV3Schema:
          additionalProperties:
            type: string
          description: The labels that the host of a server must have.
          type: object
    - name: sshKey
      required: false
      schema:
        openAPIV3Schema:
          default: '# none'
          description: A public key that may log in as root.
          type: string
    - name: podNetwork
      required: false
      schema:
        openAPIV3Schema:
          default: builtin
          description: The node image's pod network.
          enum:
            - builtin
            - none
          type: string
    - name: leaderElection
      required: false
      schema:
        openAPIV3Schema:
          default: "true"
          description: The value of --leader-elect on the control plane.
          enum:
            - "true"
            - "false"
          type: string
  workers:
    machineDeployments:
      - bootstrap:
          templateRef:
            apiVersion: bootstrap.cluster.x-k8s.io/v1beta2
            kind: KubeadmConfigTemplate
            name: hostlab-worker
        class: vm
        healthCheck:
          checks:
            nodeStartupTimeoutSeconds: 7200
            unhealthyNodeConditions:
              - status: Unknown
                timeoutSeconds: 600
                type: Ready
              - status: "False"
                timeoutSeconds: 7200
                type: Ready
          remediation:
            templateRef:
              apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
              kind: HostlabRemediationTemplate
              name: hostlab
            triggerIf:
              unhealthyLessThanOrEqualTo: 1
        infrastructure:
          templateRef:
            apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
            kind: HostlabMachineTemplate
            name: hostlab-vm
        metadata:
          labels:
            node-role.kubernetes.io/worker: ""
      - bootstrap:
          templateRef:
            apiVersion: bootstrap.cluster.x-k8s.io/v1beta2
            kind: KubeadmConfigTemplate
            name: hostlab-worker
        class: server
        healthCheck:
          checks:
            nodeStartupTimeoutSeconds: 7200
            unhealthyNodeConditions:
              - status: Unknown
                timeoutSeconds: 600
                type: Ready
              - status: "False"
                timeoutSeconds: 7200
                type: Ready
          remediation:
            templateRef:
              apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
              kind: HostlabRemediationTemplate
              name: hostlab
            triggerIf:
              unhealthyLessThanOrEqualTo: 1
        infrastructure:
          templateRef:
            apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
            kind: HostlabMachineTemplate
            name: hostlab-server
        metadata:
          labels:
            node-role.kubernetes.io/worker: ""
        rollout:
          strategy:
            rollingUpdate:
              maxSurge: 0
              maxUnavailable: 1
            type: RollingUpdate
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: HostlabClusterTemplate
metadata:
  name: hostlab
spec:
  template:
    spec:
      networkRef:
        name: lab
---
apiVersion: controlplane.cluster.x-k8s.io/v1beta2
kind: KubeadmControlPlaneTemplate
metadata:
  name: hostlab-control-plane
spec:
  template:
    spec:
      kubeadmConfigSpec:
        clusterConfiguration:
          encryptionAlgorithm: ECDSA-P256
        files:
          - content: |
              #!/bin/bash
              # Lets keepalived give the control-plane address to one node, preferably one whose API server is ready.
              set -euo pipefail
              address='{{ ds.meta_data.control_plane_host }}'
              port='{{ ds.meta_data.control_plane_port }}'

              read -r interface own < <(ip -4 route get "$address" | sed -nE 's/^[0-9.]+ dev (\S+) src (\S+).*/\1 \2/p') ||
                { echo "find the interface for $address: it is not an IPv4 address on this machine's network" >&2; exit 1; }
              IFS=. read -r _ _ _ last <<<"$address"

              # The node is known by its own address, never by the one that moves.
              echo "KUBELET_EXTRA_ARGS=--node-ip=$own" >>/etc/default/kubelet

              cat >/etc/keepalived/keepalived.conf <<EOF
              global_defs {
                enable_script_security
                script_user root
              }
              vrrp_script apiserver {
                script "/usr/bin/curl --silent --fail --noproxy $own --cacert /etc/kubernetes/pki/ca.crt https://$own:$port/readyz"
                interval 10
                timeout 10
                fall 2
                # With no weight, a lone node that is slow to answer would drop the address.
                weight 50
                init_fail
              }
              vrrp_instance control_plane {
                interface $interface
                virtual_router_id $((last % 255 + 1))
                state BACKUP
                virtual_ipaddress {
                  $address/32
                }
                track_script {
                  apiserver
                }
              }
              EOF
              systemctl --quiet is-enabled keepalived || systemctl enable keepalived
              systemctl start keepalived
            path: /usr/local/sbin/hostlab-control-plane-address
            permissions: "0755"
        initConfiguration:
          nodeRegistration:
            name: '{{ ds.meta_data.local_hostname }}'
          timeouts:
            controlPlaneComponentHealthCheckSeconds: 900
            discoverySeconds: 900
            kubeletHealthCheckSeconds: 600
            kubernetesAPICallSeconds: 300
            tlsBootstrapSeconds: 900
        joinConfiguration:
          nodeRegistration:
            name: '{{ ds.meta_data.local_hostname }}'
          timeouts:
            controlPlaneComponentHealthCheckSeconds: 900
            discoverySeconds: 900
            kubeletHealthCheckSeconds: 600
            kubernetesAPICallSeconds: 300
            tlsBootstrapSeconds: 900
        preKubeadmCommands:
          - /usr/local/sbin/hostlab-control-plane-address || exit
---
apiVersion: bootstrap.cluster.x-k8s.io/v1beta2
kind: KubeadmConfigTemplate
metadata:
  name: hostlab-worker
spec:
  template:
    spec:
      joinConfiguration:
        nodeRegistration:
          name: '{{ ds.meta_data.local_hostname }}'
        timeouts:
          discoverySeconds: 900
          kubeletHealthCheckSeconds: 600
          kubernetesAPICallSeconds: 300
          tlsBootstrapSeconds: 900
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: HostlabMachineTemplate
metadata:
  name: hostlab-vm
spec:
  template:
    spec:
      vm: {}
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: HostlabMachineTemplate
metadata:
  name: hostlab-server
spec:
  template:
    spec:
      host: {}
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: HostlabRemediationTemplate
metadata:
  name: hostlab
spec:
  template:
    spec:
      strategy:
        retryLimit: 2
        timeoutSeconds: 900
        type: Reboot

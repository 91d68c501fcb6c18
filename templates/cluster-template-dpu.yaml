# Written by `make generate` from templates/flavors/dpu. docs/templates.md explains the variables.
apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata:
  name: "${CLUSTER_NAME}"
spec:
  clusterNetwork:
    pods:
      cidrBlocks:
        - "${HOSTLAB_POD_CIDR:=10.244.0.0/16}"
    services:
      cidrBlocks:
        - "${HOSTLAB_SERVICE_CIDR:=10.96.0.0/16}"
  controlPlaneRef:
    apiGroup: controlplane.cluster.x-k8s.io
    kind: KubeadmControlPlane
    name: "${CLUSTER_NAME}-control-plane"
  infrastructureRef:
    apiGroup: infrastructure.cluster.x-k8s.io
    kind: HostlabCluster
    name: "${CLUSTER_NAME}"
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: HostlabCluster
metadata:
  name: "${CLUSTER_NAME}"
spec:
  networkRef:
    name: "${HOSTLAB_NETWORK:=lab}"
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: MachineHealthCheck
metadata:
  name: "${CLUSTER_NAME}-control-plane"
spec:
  checks:
    nodeStartupTimeoutSeconds: ${HOSTLAB_STARTUP_TIMEOUT:=7200}
    unhealthyNodeConditions:
      - status: Unknown
        timeoutSeconds: ${HOSTLAB_UNHEALTHY_TIMEOUT:=600}
        type: Ready
      - status: "False"
        timeoutSeconds: ${HOSTLAB_STARTUP_TIMEOUT:=7200}
        type: Ready
  clusterName: "${CLUSTER_NAME}"
  remediation:
    templateRef:
      apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
      kind: HostlabRemediationTemplate
      name: "${CLUSTER_NAME}-control-plane"
    triggerIf:
      unhealthyLessThanOrEqualTo: ${HOSTLAB_MAX_UNHEALTHY:=1}
  selector:
    matchLabels:
      cluster.x-k8s.io/control-plane: ""
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: HostlabRemediationTemplate
metadata:
  name: "${CLUSTER_NAME}-control-plane"
spec:
  template:
    spec:
      strategy:
        failedHost: "${HOSTLAB_FAILED_HOST:=Reuse}"
        retryLimit: 2
        timeoutSeconds: ${HOSTLAB_REBOOT_TIMEOUT:=900}
        type: Reboot
---
apiVersion: controlplane.cluster.x-k8s.io/v1beta2
kind: KubeadmControlPlane
metadata:
  name: "${CLUSTER_NAME}-control-plane"
spec:
  kubeadmConfigSpec:
    clusterConfiguration:
      controllerManager:
        extraArgs:
          - name: leader-elect
            value: "${HOSTLAB_LEADER_ELECTION:=true}"
      encryptionAlgorithm: ECDSA-P256
      scheduler:
        extraArgs:
          - name: leader-elect
            value: "${HOSTLAB_LEADER_ELECTION:=true}"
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
      - content: |
          POD_NETWORK=${HOSTLAB_POD_NETWORK:=builtin}
          POD_CIDR=${HOSTLAB_POD_CIDR:=10.244.0.0/16}
          CONTROL_PLANE_HOST={{ ds.meta_data.control_plane_host }}
          NODE_NAME={{ ds.meta_data.local_hostname }}
        path: /etc/hostlab/pod-network.env
      - append: true
        content: |
          # {% raw %}The key from the cluster template
          ${HOSTLAB_SSH_KEY:=# none}
          # {% endraw %}ends here.
        path: /root/.ssh/authorized_keys
        permissions: "0600"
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
  machineTemplate:
    spec:
      infrastructureRef:
        apiGroup: infrastructure.cluster.x-k8s.io
        kind: HostlabMachineTemplate
        name: "${CLUSTER_NAME}-control-plane"
  replicas: ${CONTROL_PLANE_MACHINE_COUNT}
  version: "${KUBERNETES_VERSION}"
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: HostlabMachineTemplate
metadata:
  name: "${CLUSTER_NAME}-control-plane"
spec:
  template:
    spec:
      architecture: "${HOSTLAB_ARCHITECTURE:=amd64}"
      image:
        checksum: |-
          ${HOSTLAB_IMAGE_CHECKSUM}
        url: |-
          ${HOSTLAB_IMAGE_URL}
      vm:
        cpus: ${HOSTLAB_CONTROL_PLANE_CPUS:=2}
        disk: "${HOSTLAB_CONTROL_PLANE_DISK:=20Gi}"
        memory: "${HOSTLAB_CONTROL_PLANE_MEMORY:=4Gi}"
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: MachineDeployment
metadata:
  name: "${CLUSTER_NAME}-worker"
spec:
  clusterName: "${CLUSTER_NAME}"
  replicas: ${WORKER_MACHINE_COUNT}
  rollout:
    strategy:
      rollingUpdate:
        maxSurge: 0
        maxUnavailable: 1
      type: RollingUpdate
  selector:
    matchLabels:
      cluster.x-k8s.io/deployment-name: "${CLUSTER_NAME}-worker"
  template:
    metadata:
      labels:
        cluster.x-k8s.io/deployment-name: "${CLUSTER_NAME}-worker"
        node-role.kubernetes.io/worker: ""
    spec:
      bootstrap:
        configRef:
          apiGroup: bootstrap.cluster.x-k8s.io
          kind: KubeadmConfigTemplate
          name: "${CLUSTER_NAME}-worker"
      clusterName: "${CLUSTER_NAME}"
      infrastructureRef:
        apiGroup: infrastructure.cluster.x-k8s.io
        kind: HostlabMachineTemplate
        name: "${CLUSTER_NAME}-worker"
      version: "${KUBERNETES_VERSION}"
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: MachineHealthCheck
metadata:
  name: "${CLUSTER_NAME}-worker"
spec:
  checks:
    nodeStartupTimeoutSeconds: ${HOSTLAB_STARTUP_TIMEOUT:=7200}
    unhealthyNodeConditions:
      - status: Unknown
        timeoutSeconds: ${HOSTLAB_UNHEALTHY_TIMEOUT:=600}
        type: Ready
      - status: "False"
        timeoutSeconds: ${HOSTLAB_STARTUP_TIMEOUT:=7200}
        type: Ready
  clusterName: "${CLUSTER_NAME}"
  remediation:
    templateRef:
      apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
      kind: HostlabRemediationTemplate
      name: "${CLUSTER_NAME}-worker"
    triggerIf:
      unhealthyLessThanOrEqualTo: ${HOSTLAB_MAX_UNHEALTHY:=1}
  selector:
    matchLabels:
      cluster.x-k8s.io/deployment-name: "${CLUSTER_NAME}-worker"
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: HostlabRemediationTemplate
metadata:
  name: "${CLUSTER_NAME}-worker"
spec:
  template:
    spec:
      strategy:
        failedHost: "${HOSTLAB_FAILED_HOST:=Reuse}"
        retryLimit: 2
        timeoutSeconds: ${HOSTLAB_REBOOT_TIMEOUT:=900}
        type: Reboot
---
apiVersion: bootstrap.cluster.x-k8s.io/v1beta2
kind: KubeadmConfigTemplate
metadata:
  name: "${CLUSTER_NAME}-worker"
spec:
  template:
    spec:
      files:
        - content: |
            POD_NETWORK=${HOSTLAB_POD_NETWORK:=builtin}
            POD_CIDR=${HOSTLAB_POD_CIDR:=10.244.0.0/16}
            CONTROL_PLANE_HOST={{ ds.meta_data.control_plane_host }}
            NODE_NAME={{ ds.meta_data.local_hostname }}
          path: /etc/hostlab/pod-network.env
        - append: true
          content: |
            # {% raw %}The key from the cluster template
            ${HOSTLAB_SSH_KEY:=# none}
            # {% endraw %}ends here.
          path: /root/.ssh/authorized_keys
          permissions: "0600"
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
  name: "${CLUSTER_NAME}-worker"
spec:
  template:
    spec:
      architecture: "${HOSTLAB_ARCHITECTURE:=amd64}"
      host:
        selector:
          matchLabels: ${HOSTLAB_HOST_LABELS:=null}
      image:
        checksum: |-
          ${HOSTLAB_IMAGE_CHECKSUM}
        url: |-
          ${HOSTLAB_IMAGE_URL}
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: MachineDeployment
metadata:
  name: "${CLUSTER_NAME}-worker-dpu"
spec:
  clusterName: "${CLUSTER_NAME}"
  replicas: ${HOSTLAB_DPU_COUNT:=1}
  rollout:
    strategy:
      rollingUpdate:
        maxSurge: 0
        maxUnavailable: 1
      type: RollingUpdate
  selector:
    matchLabels:
      cluster.x-k8s.io/deployment-name: "${CLUSTER_NAME}-worker-dpu"
  template:
    metadata:
      labels:
        cluster.x-k8s.io/deployment-name: "${CLUSTER_NAME}-worker-dpu"
        node-role.kubernetes.io/dpu: ""
        node-role.kubernetes.io/worker: ""
    spec:
      bootstrap:
        configRef:
          apiGroup: bootstrap.cluster.x-k8s.io
          kind: KubeadmConfigTemplate
          name: "${CLUSTER_NAME}-worker-dpu"
      clusterName: "${CLUSTER_NAME}"
      infrastructureRef:
        apiGroup: infrastructure.cluster.x-k8s.io
        kind: HostlabMachineTemplate
        name: "${CLUSTER_NAME}-worker-dpu"
      version: "${KUBERNETES_VERSION}"
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: MachineHealthCheck
metadata:
  name: "${CLUSTER_NAME}-worker-dpu"
spec:
  checks:
    nodeStartupTimeoutSeconds: ${HOSTLAB_STARTUP_TIMEOUT:=7200}
    unhealthyNodeConditions:
      - status: Unknown
        timeoutSeconds: ${HOSTLAB_UNHEALTHY_TIMEOUT:=600}
        type: Ready
      - status: "False"
        timeoutSeconds: ${HOSTLAB_STARTUP_TIMEOUT:=7200}
        type: Ready
  clusterName: "${CLUSTER_NAME}"
  remediation:
    templateRef:
      apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
      kind: HostlabRemediationTemplate
      name: "${CLUSTER_NAME}-worker-dpu"
    triggerIf:
      unhealthyLessThanOrEqualTo: ${HOSTLAB_MAX_UNHEALTHY:=1}
  selector:
    matchLabels:
      cluster.x-k8s.io/deployment-name: "${CLUSTER_NAME}-worker-dpu"
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: HostlabRemediationTemplate
metadata:
  name: "${CLUSTER_NAME}-worker-dpu"
spec:
  template:
    spec:
      strategy:
        failedHost: "${HOSTLAB_FAILED_HOST:=Reuse}"
        retryLimit: 2
        timeoutSeconds: ${HOSTLAB_REBOOT_TIMEOUT:=900}
        type: Reboot
---
apiVersion: bootstrap.cluster.x-k8s.io/v1beta2
kind: KubeadmConfigTemplate
metadata:
  name: "${CLUSTER_NAME}-worker-dpu"
spec:
  template:
    spec:
      files:
        - content: |
            POD_NETWORK=${HOSTLAB_POD_NETWORK:=builtin}
            POD_CIDR=${HOSTLAB_POD_CIDR:=10.244.0.0/16}
            CONTROL_PLANE_HOST={{ ds.meta_data.control_plane_host }}
            NODE_NAME={{ ds.meta_data.local_hostname }}
          path: /etc/hostlab/pod-network.env
        - append: true
          content: |
            # {% raw %}The key from the cluster template
            ${HOSTLAB_SSH_KEY:=# none}
            # {% endraw %}ends here.
          path: /root/.ssh/authorized_keys
          permissions: "0600"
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
  name: "${CLUSTER_NAME}-worker-dpu"
spec:
  template:
    spec:
      architecture: arm64
      host:
        selector:
          matchLabels: ${HOSTLAB_DPU_LABELS:=null}
      image:
        checksum: |-
          ${HOSTLAB_DPU_IMAGE_CHECKSUM}
        format: "${HOSTLAB_DPU_IMAGE_FORMAT:=BFB}"
        url: |-
          ${HOSTLAB_DPU_IMAGE_URL}

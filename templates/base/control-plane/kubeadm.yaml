# What stands in double braces is filled in by cloud-init, from hostlab's instance metadata.
apiVersion: controlplane.cluster.x-k8s.io/v1beta2
kind: KubeadmControlPlane
metadata:
  name: "${CLUSTER_NAME}-control-plane"
spec:
  replicas: ${CONTROL_PLANE_MACHINE_COUNT}
  version: "${KUBERNETES_VERSION}"
  machineTemplate:
    spec:
      infrastructureRef:
        apiGroup: infrastructure.cluster.x-k8s.io
        kind: HostlabMachineTemplate
        name: "${CLUSTER_NAME}-control-plane"
  kubeadmConfigSpec:
    clusterConfiguration:
      # Much cheaper than RSA, both to generate and in every handshake.
      encryptionAlgorithm: ECDSA-P256
      controllerManager: &leaderElection
        extraArgs:
          - name: leader-elect
            value: "${HOSTLAB_LEADER_ELECTION:=true}"
      scheduler: *leaderElection
    initConfiguration: &node
      nodeRegistration:
        name: "{{ ds.meta_data.local_hostname }}"
      # Long enough for emulated machines. A fast one never waits for them.
      timeouts:
        controlPlaneComponentHealthCheckSeconds: 900
        discoverySeconds: 900
        kubeletHealthCheckSeconds: 600
        kubernetesAPICallSeconds: 300
        tlsBootstrapSeconds: 900
    joinConfiguration: *node
    preKubeadmCommands:
      # kubeadm runs only with keepalived in place.
      - /usr/local/sbin/hostlab-control-plane-address || exit
    files:
      - path: /usr/local/sbin/hostlab-control-plane-address
        permissions: "0755"
        content: |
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
      - path: /etc/hostlab/pod-network.env
        content: |
          POD_NETWORK=${HOSTLAB_POD_NETWORK:=builtin}
          POD_CIDR=${HOSTLAB_POD_CIDR:=10.244.0.0/16}
          CONTROL_PLANE_HOST={{ ds.meta_data.control_plane_host }}
          NODE_NAME={{ ds.meta_data.local_hostname }}
      - path: /root/.ssh/authorized_keys
        permissions: "0600"
        append: true
        content: |
          # {% raw %}The key from the cluster template
          ${HOSTLAB_SSH_KEY:=# none}
          # {% endraw %}ends here.

# The defaults of the openshift_gcp role and of its inventory.
openshift_gcp_prefix: ""
openshift_gcp_project: ""
openshift_gcp_clusterid: default
openshift_gcp_region: us-central1
openshift_gcp_zone: us-central1-a
openshift_gcp_network_name: "{{ openshift_gcp_prefix }}network"
openshift_gcp_master_lb_timeout: 2m
openshift_gcp_master_dns_ttl: 3600
openshift_gcp_infra_network_instance_group: ig-i
openshift_gcp_image: rhel-7
openshift_gcp_registry_bucket_name: "{{ openshift_gcp_prefix }}-docker-registry"
openshift_gcp_startup_script_file: ""
openshift_gcp_user_data_file: ""
openshift_gcp_node_group_config:
  - &group {name: master, suffix: m, tags: ocp-master, scale: 1, machine_type: n1-standard-2, boot_disk_size: 150}
  - {<<: *group, name: infra, suffix: i, tags: ocp-infra-node ocp-node, scale: 1}
  - {<<: *group, name: node, suffix: n, tags: ocp-node, scale: 3}
  - {<<: *group, name: node-flex, suffix: nf, tags: ocp-node, scale: 0}
console_port: 443
internal_console_port: 8443
openshift_node_port_range: 30000-32000
public_hosted_zone:
dns_managed_zone: "{{ openshift_gcp_prefix }}managed-zone"
openshift_master_cluster_public_hostname: "openshift-master.{{ public_hosted_zone }}"
openshift_master_cluster_hostname: "internal-openshift-master.{{ public_hosted_zone }}"

# The role has these too, but its provisioning script never reads them.
openshift_gcp_base_image: rhel-7
openshift_gcp_create_network: true
openshift_gcp_create_registry_bucket: true
openshift_gcp_iam_service_account: ""
openshift_gcp_iam_service_account_keyfile: ""
openshift_gcp_kubernetes_cluster_status: owned
openshift_gcp_multizone: false
openshift_gcp_network_project: ""
openshift_gcp_node_group_type: master
openshift_gcp_registry_bucket_keyfile: ""
openshift_gcp_ssh_private_key: ""

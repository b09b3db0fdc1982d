ansible_service_broker_image_prefix: registry.access.redhat.com/openshift3/ose-
ansible_service_broker_image_tag: v3.7
ansible_service_broker_etcd_image_prefix: registry.access.redhat.com/rhel7/
ansible_service_broker_etcd_image_tag: 3.2.32
ansible_service_broker_etcd_image_etcd_path: /bin/etcd

ansible_service_broker_registry_type: rhcc
ansible_service_broker_registry_name: rh
ansible_service_broker_registry_url: https://registry.access.redhat.com
ansible_service_broker_registry_organization: ""
ansible_service_broker_registry_tag: v3.7
ansible_service_broker_registry_whitelist: [".*-apb$"]

global:
  scrape_interval: 15s
scrape_configs:
  # istiod, gateways, ztunnel and injected pods all announce their metrics in prometheus.io annotations.
  - job_name: kubernetes-pods
    kubernetes_sd_configs:
      - role: pod
    relabel_configs:
      - action: keep
        source_labels: [__meta_kubernetes_pod_annotation_prometheus_io_scrape, __meta_kubernetes_pod_phase]
        regex: true;Running
      - target_label: __scheme__
        source_labels: [__meta_kubernetes_pod_annotation_prometheus_io_scheme]
        regex: (https?)
      - target_label: __metrics_path__
        source_labels: [__meta_kubernetes_pod_annotation_prometheus_io_path]
        regex: (.+)
      - target_label: __address__
        source_labels: [__meta_kubernetes_pod_ip, __meta_kubernetes_pod_annotation_prometheus_io_port]
        regex: ([0-9.]+);([0-9]+)
        replacement: $1:$2
      - target_label: __address__
        source_labels: [__meta_kubernetes_pod_ip, __meta_kubernetes_pod_annotation_prometheus_io_port]
        regex: (.*:.*);([0-9]+)
        replacement: "[$1]:$2"
      - action: labelmap
        regex: __meta_kubernetes_pod_label_(.+)
      - target_label: namespace
        source_labels: [__meta_kubernetes_namespace]
      - target_label: pod
        source_labels: [__meta_kubernetes_pod_name]

# Has Prometheus find the DaemonSet's pods, and name each series' instance after its node.
scrape_configs:
  - job_name: uringtop
    kubernetes_sd_configs:
      - role: pod
        namespaces:
          names: [uringtop]
    relabel_configs:
      - source_labels:
          - __meta_kubernetes_pod_label_app_kubernetes_io_name
          - __meta_kubernetes_pod_container_port_name
        regex: uringtop;metrics
        action: keep
      - source_labels: [__meta_kubernetes_pod_node_name]
        target_label: instance

# Scrape jobs for a Prometheus that runs without the operator. With it, use the chart's PodMonitors.
scrape_configs:
  - job_name: plimsoll
    # A series' namespace and pod are those of the workload, not of the agent.
    honor_labels: true
    # Mount a copy of the Secret plimsoll-scrape here: see docs/install.md.
    authorization: {credentials_file: /etc/prometheus/secrets/plimsoll-scrape/token}
    kubernetes_sd_configs:
      - role: pod
        namespaces: {names: [plimsoll]}
    relabel_configs:
      - action: keep
        source_labels: [__meta_kubernetes_pod_label_app_kubernetes_io_name, __meta_kubernetes_pod_container_port_name]
        regex: plimsoll;metrics
      - target_label: job
        source_labels: [__meta_kubernetes_pod_label_app_kubernetes_io_component]
        replacement: plimsoll-$1
      - target_label: node
        source_labels: [job, __meta_kubernetes_pod_node_name]
        regex: plimsoll-agent;(.*)

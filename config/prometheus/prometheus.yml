# Scrapes several `synctop serve` processes. VictoriaMetrics takes this file as -promscrape.config if it is also given
# -promscrape.config.strictParse=false, and vmalert takes the rules.
global:
  evaluation_interval: 30s

rule_files:
  - rules.yml

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["localhost:9093"]

scrape_configs:
  - job_name: synctop
    scrape_interval: 30s
    static_configs:
      # One entry for each process. No node may be watched by two of them, or the sums count it twice.
      - targets: ["localhost:9761"]
        labels: { partition: train }
      - targets: ["localhost:9762"]
        labels: { partition: research }

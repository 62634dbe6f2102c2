apiVersion: 1

providers:
  - name: uringtop
    folder: uringtop
    type: file
    options:
      path: /etc/grafana/uringtop

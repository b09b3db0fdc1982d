apiVersion: 1
providers:
  - {name: mesh, type: file, options: {path: /provisioning/boards}}

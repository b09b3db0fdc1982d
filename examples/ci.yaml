# yaml-language-server: $schema=../gcp/config/schema.json
# A cheap cluster for one CI job, with no DNS and no bucket. Give each job its
# own prefix, and an expiry in case the job dies before it cleans up:
#
#   gcp-provision apply -f ci.yaml -e prefix=ci-1234- --ttl 4h --yes
#   gcp-provision sweep --project demo-project --yes    # on a schedule
apiVersion: gcp-provision/v1
project: demo-project
prefix: ci-
zones: [us-central1-a]

defaults:
  image: debian-cloud/debian-12
  diskSizeGB: 30
  labels: {purpose: ci}

groups:
  - {name: control, size: 1, controlPlane: true}
  - {name: worker, size: 2, spot: true}

api: {port: 6443, backendPort: 6443, healthPath: /readyz}

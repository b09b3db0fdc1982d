apiVersion: gcp-provision/v1
project: demo-project
prefix: own-
zones: [us-central1-a]
defaults: {image: debian-cloud/debian-12}

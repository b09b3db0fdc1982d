# Applies what has been merged. A change that would destroy something fails here, and is left to a person.
# Replace OWNER and VERSION, and set the variables that docs/gcp-ci.md lists.
name: Apply
on:
  push:
    branches: [main]
    paths: [cluster.yaml]

permissions:
  contents: read
  id-token: write

concurrency: cluster

jobs:
  apply:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
      - uses: google-github-actions/auth@v3
        with:
          workload_identity_provider: ${{ vars.GCP_IDENTITY_PROVIDER }}
          service_account: ${{ vars.GCP_WRITER }}
      - id: cluster
        uses: OWNER/clusterkit@VERSION
        with:
          command: apply
          files: cluster.yaml
      - run: echo "The API is at $ADDRESS"
        env:
          ADDRESS: ${{ steps.cluster.outputs.api-address }}

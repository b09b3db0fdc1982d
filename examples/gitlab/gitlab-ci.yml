# Plans a merge request, applies what is merged, and on a schedule checks for drift and sweeps.
# Save it as .gitlab-ci.yml, and set the variables that docs/gcp-ci.md lists.

.gcp-provision:
  image: buildpack-deps:stable-curl
  timeout: 1h
  id_tokens:
    GCP_ID_TOKEN:
      aud: https://iam.googleapis.com/$GCP_IDENTITY_PROVIDER
  before_script:
    - |
      tools=$(mktemp -d)
      archive=gcp-provision_${CLUSTERKIT_VERSION#v}_linux_amd64.tar.gz
      curl -fsSL --retry 3 --output-dir "$tools" -O "$CLUSTERKIT_URL/$archive" -O "$CLUSTERKIT_URL/checksums.txt"
      (cd "$tools" && sha256sum --check --ignore-missing checksums.txt && tar -xzf "$archive")
      export PATH="$tools:$PATH" GOOGLE_APPLICATION_CREDENTIALS="$tools/credentials.json"
      printf %s "$GCP_ID_TOKEN" >"$tools/token"
      cat >"$GOOGLE_APPLICATION_CREDENTIALS" <<EOT
      {
        "type": "external_account",
        "audience": "//iam.googleapis.com/$GCP_IDENTITY_PROVIDER",
        "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
        "token_url": "https://sts.googleapis.com/v1/token",
        "credential_source": {"file": "$tools/token"},
        "service_account_impersonation_url": "https://iamcredentials.googleapis.com/v1/projects/-/serviceAccounts/$GCP_ACCOUNT:generateAccessToken"
      }
      EOT

plan:
  extends: .gcp-provision
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  variables: {GCP_ACCOUNT: $GCP_READER}
  script:
    - gcp-provision plan -f cluster.yaml -o markdown >plan.md
    - cat plan.md
  artifacts:
    expose_as: plan
    paths: [plan.md]

apply:
  extends: .gcp-provision
  rules:
    - if: $CI_PIPELINE_SOURCE == "push" && $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
      changes: [cluster.yaml]
  resource_group: cluster
  variables: {GCP_ACCOUNT: $GCP_WRITER}
  script:
    - gcp-provision apply -f cluster.yaml --yes
    - gcp-provision outputs -f cluster.yaml -o json >outputs.json
  artifacts:
    paths: [outputs.json]

drift:
  extends: .gcp-provision
  rules:
    - if: $CI_PIPELINE_SOURCE == "schedule"
  variables: {GCP_ACCOUNT: $GCP_READER}
  script:
    - gcp-provision plan -f cluster.yaml --detailed-exitcode

sweep:
  extends: .gcp-provision
  rules:
    - if: $CI_PIPELINE_SOURCE == "schedule"
  resource_group: sweep
  variables: {GCP_ACCOUNT: $GCP_WRITER}
  script:
    - gcp-provision sweep --project "$GCP_PROJECT" --yes

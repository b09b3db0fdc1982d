#!/usr/bin/env bash
# The Action's second step: runs one command, and writes the job's summary and the step's outputs.
set -euo pipefail

fail() {
  echo "error: $*" >&2
  exit 1
}

# add_lines FLAG TEXT gives the flag once for each line that is not blank.
add_lines() {
  while read -r line; do
    line=${line%$'\r'}
    [[ -z $line ]] || cluster+=("$1=$line")
  done <<<"$2"
}

# set_output NAME VALUE. No value can hold the random delimiter, and so set another output.
set_output() {
  local delimiter
  delimiter=$(od -An -N16 -tx1 /dev/urandom | tr -d ' \n')
  printf '%s<<%s\n%s\n%s\n' "$1" "$delimiter" "$2" "$delimiter" >>"$GITHUB_OUTPUT"
}

# run COMMAND ARG... The odd expansions let macOS's old bash take an empty array.
run() { gcp-provision "$@" ${cluster[@]+"${cluster[@]}"} ${flags[@]+"${flags[@]}"}; }

plan() {
  local file status=0
  file=$(mktemp -d "$RUNNER_TEMP/plan.XXXXXX")/plan.md
  run plan --detailed-exitcode -o markdown >"$file" || status=$?
  tee -a "$GITHUB_STEP_SUMMARY" <"$file"
  [[ $status == [02] ]] || exit "$status"
  set_output plan-file "$file"
  set_output changes "$([[ $status == 2 ]] && echo true || echo false)"
  [[ $status == 0 || $fail_on_changes == false ]] || fail "the cluster differs from its files; see the job's summary"
}

# Of apply's flags, outputs takes only those that say which cluster to read, and as whom.
keep_flags_for_outputs() {
  local flag previous='' shared='(-f|-e|--file|--extra-var|--key-file|--impersonate-service-account)'
  for flag in ${flags[@]+"${flags[@]}"}; do
    if [[ $flag =~ ^$shared(=|$) || $previous =~ ^$shared$ ]]; then
      cluster+=("$flag")
    fi
    previous=$flag
  done
  flags=()
}

expose_outputs() {
  local json variables
  keep_flags_for_outputs
  json=$(run outputs -o json)
  variables=$(run outputs -o env)
  unset CLUSTER_INTERNAL_ADDRESS CLUSTER_ROUTER_ADDRESS # the job may have those of another cluster
  eval "$variables" # it is quoted for this
  set_output json "$json"
  set_output api-address "$CLUSTER_API_ADDRESS"
  set_output internal-address "${CLUSTER_INTERNAL_ADDRESS-}"
  set_output router-address "${CLUSTER_ROUTER_ADDRESS-}"
  set_output bucket "$CLUSTER_BUCKET"
}

cluster=() flags=()
add_lines --file "$INPUT_FILES"
add_lines --extra-var "$INPUT_VARIABLES"
IFS=$' \t\r\n' read -rd '' -a flags <<<"$INPUT_FLAGS" || true # it reads to the end, which counts as failing
fail_on_changes=$(tr '[:upper:]' '[:lower:]' <<<"${INPUT_FAIL_ON_CHANGES:-false}")
[[ $fail_on_changes =~ ^(true|false)$ ]] || fail "the input fail-on-changes must be true or false"
cd -- "${INPUT_WORKING_DIRECTORY:-.}"

case $INPUT_COMMAND in
  plan) plan ;;
  apply)
    run apply --yes
    expose_outputs
    ;;
  destroy | sweep) run "$INPUT_COMMAND" --yes ;;
  *) fail "the input command must be plan, apply, destroy or sweep" ;;
esac

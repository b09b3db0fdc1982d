#!/usr/bin/env bash
# Builds the archives, their checksums and the krew index into dist/.
# docs/releasing.md describes PLATFORMS and RELEASE_URL.
set -euo pipefail
cd "$(dirname "$0")/../.."

fail() {
  echo "make dist: $*" >&2
  exit 1
}

commit=$(git rev-parse --verify --quiet HEAD) || fail "a release is built from a git commit, and this folder has none"
committed() { TZ=UTC git log -1 --format=%cd --date="format-local:$1"; }

# A release is often tagged on the commit of its last candidate, so take the highest.
tag=$(git -c versionsort.suffix=- tag --points-at HEAD --sort=version:refname --list 'v[0-9]*' | tail -n 1)
version=0.0.0-snapshot.$(committed %Y%m%d%H%M%S).g${commit:0:7}
# Changed sources are not what a tag names, so they only ever make a snapshot.
if [[ -n $(git status --porcelain -- '*.go') ]] || ! git diff --quiet HEAD; then
  commit+=-dirty
elif [[ -n $tag ]]; then
  number='(0|[1-9][0-9]*)'
  [[ $tag =~ ^v$number\.$number\.$number(-[0-9A-Za-z.-]+)?$ ]] || fail "the tag $tag is not a version such as v1.2.3"
  version=${tag#v}
fi

url=${RELEASE_URL:-http://127.0.0.1:8000}
[[ $url =~ ^https?://[^[:space:]\"\\]+$ ]] || fail "RELEASE_URL must be an http or https address"

# GoReleaser has no setting that picks several of its targets, so we rewrite their line.
supported=$(sed -n 's/^ *targets: \[\(.*\)\]/\1/p' .goreleaser.yaml | tr _ / | tr -d ,)
IFS=', ' read -ra platforms <<<"${PLATFORMS:-$supported}"
targets=
for platform in "${platforms[@]}"; do
  [[ " $supported " == *" $platform "* ]] || fail "unknown platform $platform; PLATFORMS takes any of: $supported"
  [[ ,$targets == *",${platform/\//_},"* ]] || targets+="${platform/\//_},"
done

# --snapshot only keeps GoReleaser from publishing, and from choosing the version.
goreleaser=$(scripts/tool.sh goreleaser)
sed "s/targets: .*/targets: [$targets]/" .goreleaser.yaml |
  RELEASE_VERSION=$version RELEASE_COMMIT=$commit \
    RELEASE_DATE=$(committed %Y-%m-%dT%H:%M:%SZ) RELEASE_TIMESTAMP=$(git log -1 --format=%ct) \
    TZ=UTC "$goreleaser" release --snapshot --clean --timeout 3h --config -

mkdir -p dist/krew-index/plugins
for template in krew-index/plugins/*.yaml; do
  program=kubectl-$(basename "$template" .yaml)
  {
    sed -e '/^#/d' -e "s/@VERSION@/v$version/" "$template"
    grep " ${program}_" dist/checksums.txt | while read -r digest archive; do
      IFS=_ read -r _ _ os arch <<<"$archive"
      bin=$program
      [[ $os != windows ]] || bin+=.exe
      cat <<EOF
    - selector:
        matchLabels: {os: $os, arch: ${arch%%.*}}
      uri: "${url%/}/$archive"
      sha256: "$digest"
      bin: $bin
EOF
    done
  } >"dist/$template"
done

echo "Built v$version in dist/. The krew index expects its archives at $url."

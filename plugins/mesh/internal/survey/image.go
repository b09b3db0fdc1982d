package survey

import (
	"strings"

	"k8s.io/apimachinery/pkg/util/version"
)

// ImageVersion returns an image's tag without Istio's variant suffix, or "" if it has no tag.
func ImageVersion(image string) string {
	name, _, _ := strings.Cut(image, "@")
	_, tag, _ := strings.Cut(name[strings.LastIndex(name, "/")+1:], ":")
	return strings.TrimSuffix(strings.TrimSuffix(tag, "-distroless"), "-debug")
}

// Minor returns the 31 of Istio 1.31.4.
func Minor(istioVersion string) (int, bool) {
	parsed, err := version.ParseGeneric(istioVersion)
	if err != nil || parsed.Major() != 1 {
		return 0, false
	}
	return int(parsed.Minor()), true
}

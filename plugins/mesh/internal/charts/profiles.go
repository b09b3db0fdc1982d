package charts

import (
	"slices"
	"strings"

	chart "helm.sh/helm/v4/pkg/chart/v2"
	"sigs.k8s.io/yaml"

	"github.com/clusterkit/clusterkit/plugins/mesh/internal/values"
)

// Profiles returns the values of the chart's profiles that have these names, or with no name of all.
// One that cannot be parsed is left out, as it fails the render.
func Profiles(c *chart.Chart, names ...string) []values.Tree {
	var profiles []values.Tree
	for _, file := range c.Files {
		name, isProfile := strings.CutPrefix(strings.TrimSuffix(file.Name, ".yaml"), "files/profile-")
		var profile values.Tree
		if isProfile && (len(names) == 0 || slices.Contains(names, name)) && yaml.Unmarshal(file.Data, &profile) == nil {
			profiles = append(profiles, profile)
		}
	}
	return profiles
}

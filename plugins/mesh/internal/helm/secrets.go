package helm

import (
	"cmp"
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/clusterkit/clusterkit/kube"
	"github.com/clusterkit/clusterkit/plugins/mesh/internal/values"
)

// secretName matches API_TOKEN and accessToken, but not secretName, which only points at a secret.
var secretName = regexp.MustCompile(`(?i)(token|password|passwd|secret|credentials?|authorization|(api|access|license)[-_]?key)$`)

// shortestSecret keeps a switch such as USE_TOKEN: "false" from masking that word everywhere.
const shortestSecret = len("false") + 1

// secretsIn returns the values whose names say that they are secret, in maps and in lists of name and value.
func secretsIn(value any) []string {
	var found []string
	switch value := value.(type) {
	case values.Tree:
		for key, item := range value {
			if key == "value" {
				key = values.Get[string](value, "name")
			}
			if text, ok := item.(string); ok && len(text) >= shortestSecret && secretName.MatchString(key) {
				found = append(found, text)
			}
			found = append(found, secretsIn(item)...)
		}
	case []any:
		for _, item := range value {
			found = append(found, secretsIn(item)...)
		}
	}
	return found
}

// maskSecrets hides secret values in changes. Istio's charts make no Secret:
// they copy such values into environment variables and ConfigMaps.
func (l *layout) maskSecrets(changes []kube.Change) {
	var earlier []any
	for _, i := range l.site.releases {
		earlier = append(earlier, i.Config)
	}
	// Somebody may have set one by hand.
	for _, change := range changes {
		if change.Action.Writes() && change.Before != nil {
			earlier = append(earlier, change.Before.Object)
		}
	}
	masks := map[string]string{}
	for _, secret := range secretsIn(earlier) {
		masks[secret] = "*** (before)"
	}
	old := maps.Clone(masks)
	for _, p := range l.parts {
		for _, secret := range secretsIn(p.Values) {
			if masks[secret] = "***"; old[secret] == "" {
				masks[secret] = "*** (after)"
			}
		}
	}
	// Longest first, as one secret may hold another.
	var pairs []string
	for _, secret := range slices.SortedFunc(maps.Keys(masks), func(a, b string) int { return cmp.Compare(len(b), len(a)) }) {
		// The charts also write values as JSON, and as YAML in single quotes.
		quoted, _ := json.Marshal(secret) // a string cannot fail
		for _, spelling := range []string{string(quoted[1 : len(quoted)-1]), strings.ReplaceAll(secret, "'", "''"), secret} {
			pairs = append(pairs, spelling, masks[secret])
		}
	}
	if len(pairs) == 0 {
		return
	}
	replacer := strings.NewReplacer(pairs...)
	for i := range changes {
		for _, side := range []**unstructured.Unstructured{&changes[i].Before, &changes[i].After} {
			if *side != nil {
				*side = (*side).DeepCopy()
				replaceIn((*side).Object, replacer)
			}
		}
	}
}

func replaceIn(value any, replacer *strings.Replacer) any {
	switch value := value.(type) {
	case string:
		return replacer.Replace(value)
	case values.Tree:
		for key, item := range value {
			value[key] = replaceIn(item, replacer)
		}
	case []any:
		for i, item := range value {
			value[i] = replaceIn(item, replacer)
		}
	}
	return value
}

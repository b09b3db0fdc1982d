package deploy

import (
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/clusterkit/clusterkit/kube"
	"github.com/clusterkit/clusterkit/plugins/broker/internal/settings"
)

func TestSupportedVersions(t *testing.T) {
	for _, c := range []struct {
		kubernetes       string
		release          settings.Release
		refusal, warning string
	}{
		{"1.11.0", "1.4", "needs 1.18 or later", "<nil>"},
		{"1.18.0", "1.4", "<nil>", "<nil>"},
		{"1.21.14", "1.0", "<nil>", "<nil>"},
		{"1.22.0", "1.4", "<nil>", "cannot run bundles: "},
		{"1.22.0", "1.1", "<nil>", "broker 1.1 exits at start-up"},
	} {
		r := &rollout{site: &site{Cluster: &kube.Cluster{Version: version.MustParseGeneric(c.kubernetes)}}}
		r.spec.Release = c.release
		refusal, warning := fmt.Sprint(r.checkVersion(t.Context())), fmt.Sprint(r.checkBundles(t.Context()))
		if !strings.Contains(refusal, c.refusal) || !strings.Contains(warning, c.warning) {
			t.Errorf("%+v: got %s and %s", c, refusal, warning)
		}
	}
}

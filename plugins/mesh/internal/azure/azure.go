// Package azure keeps the diagnostic setting that sends an AKS cluster's logs to a Log Analytics workspace.
package azure

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/arm"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/cloud"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/monitor/armmonitor"
)

// SettingName is the name of the diagnostic setting.
const SettingName = "diag_aks"

var categories = []string{"kube-apiserver", "kube-controller-manager", "kube-scheduler", "kube-audit", "cluster-autoscaler"}

// Clouds are the names that Connect takes. The first is the usual one.
var Clouds = []string{"public", "china", "government"}

// ErrNotFound is for a cluster or a workspace that Azure does not have.
var ErrNotFound = errors.New("not found")

// ClusterID returns the resource ID of an AKS cluster.
func ClusterID(subscription, group, name string) string {
	return resourceID(subscription, group, "Microsoft.ContainerService/managedClusters", name)
}

// WorkspaceID returns the resource ID of a Log Analytics workspace.
func WorkspaceID(subscription, group, name string) string {
	return resourceID(subscription, group, "Microsoft.OperationalInsights/workspaces", name)
}

func resourceID(subscription, group, kind, name string) string {
	return "/subscriptions/" + subscription + "/resourceGroups/" + group + "/providers/" + kind + "/" + name
}

// Client talks to Azure Resource Manager.
type Client struct {
	settings  *armmonitor.DiagnosticSettingsClient
	resources *arm.Client
}

// Connect uses the SDK's default chain of credentials. $AZURE_RESOURCE_MANAGER_ENDPOINT replaces the cloud's address.
func Connect(cloudName string) (*Client, error) {
	config, ok := map[string]cloud.Configuration{
		"public": cloud.AzurePublic, "china": cloud.AzureChina, "government": cloud.AzureGovernment,
	}[cloudName]
	if !ok {
		return nil, fmt.Errorf("there is no Azure cloud %q", cloudName)
	}
	manager := config.Services[cloud.ResourceManager]
	manager.Endpoint = cmp.Or(os.Getenv("AZURE_RESOURCE_MANAGER_ENDPOINT"), manager.Endpoint)
	config.Services = map[cloud.ServiceName]cloud.ServiceConfiguration{cloud.ResourceManager: manager}
	// Registering a resource provider is a write to the subscription that nobody asked for.
	options := &arm.ClientOptions{ClientOptions: azcore.ClientOptions{Cloud: config}, DisableRPRegistration: true}

	credential, err := azidentity.NewDefaultAzureCredential(&azidentity.DefaultAzureCredentialOptions{ClientOptions: options.ClientOptions})
	if err != nil {
		return nil, fmt.Errorf("finding Azure credentials: %w", err)
	}
	c := &Client{}
	if c.settings, err = armmonitor.NewDiagnosticSettingsClient(credential, options); err != nil {
		return nil, err
	}
	c.resources, err = arm.NewClient("clusterkit", "v1.0.0", credential, options)
	return c, err
}

// FindWorkspace fails unless the workspace exists.
func (c *Client) FindWorkspace(ctx context.Context, id string) error {
	request, err := runtime.NewRequest(ctx, http.MethodGet, runtime.JoinPaths(c.resources.Endpoint(), id)+"?api-version=2022-10-01")
	if err != nil {
		return err
	}
	response, err := c.resources.Pipeline().Do(request)
	if err == nil {
		defer response.Body.Close()
		if !runtime.HasStatusCode(response, http.StatusOK) {
			err = runtime.NewResponseError(response)
		}
	}
	return explain("reading", id, err)
}

// A Setting is the content of the diagnostic setting.
type Setting armmonitor.DiagnosticSettings

// Setting returns a cluster's setting, or nil. It lists them, because reading one gives the same error for a missing cluster.
func (c *Client) Setting(ctx context.Context, cluster string) (*Setting, error) {
	for pages := c.settings.NewListPager(scope(cluster), nil); pages.More(); {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, explain("reading the diagnostic settings of", cluster, err)
		}
		for _, found := range page.Value {
			if strings.EqualFold(text(found.Name), SettingName) {
				return (*Setting)(cmp.Or(found.Properties, &armmonitor.DiagnosticSettings{})), nil
			}
		}
	}
	return nil, nil
}

// SendingTo returns s, which may be nil, with our categories going to a workspace, and whether that is a change.
// Other categories and destinations stay. Retention policies go, since Azure has retired them.
func (s *Setting) SendingTo(workspace string) (wanted Setting, differs bool) {
	if s != nil {
		wanted = *s
	}
	differs = !strings.EqualFold(text(wanted.WorkspaceID), workspace) // Azure changes the case of IDs
	wanted.WorkspaceID = &workspace

	logs, metrics := wanted.Logs, wanted.Metrics
	wanted.Logs, wanted.Metrics = nil, nil
	for _, metric := range metrics {
		wanted.Metrics = append(wanted.Metrics, &armmonitor.MetricSettings{Category: metric.Category, Enabled: metric.Enabled, TimeGrain: metric.TimeGrain})
	}
	missing := slices.Clone(categories)
	for _, log := range logs {
		if log.Enabled == nil || !*log.Enabled {
			continue
		}
		wanted.Logs = append(wanted.Logs, &armmonitor.LogSettings{Category: log.Category, CategoryGroup: log.CategoryGroup, Enabled: log.Enabled})
		missing = slices.DeleteFunc(missing, func(category string) bool {
			return category == text(log.Category) || text(log.CategoryGroup) == "allLogs"
		})
	}
	for _, category := range missing {
		wanted.Logs = append(wanted.Logs, &armmonitor.LogSettings{Category: &category, Enabled: new(true)})
	}
	return wanted, differs || len(missing) > 0
}

// Put makes or replaces a cluster's setting.
func (c *Client) Put(ctx context.Context, cluster string, s Setting) error {
	resource := armmonitor.DiagnosticSettingsResource{Properties: (*armmonitor.DiagnosticSettings)(&s)}
	_, err := c.settings.CreateOrUpdate(ctx, scope(cluster), SettingName, resource, nil)
	return explain("writing "+SettingName+" on", cluster, err)
}

// Delete deletes a cluster's setting.
func (c *Client) Delete(ctx context.Context, cluster string) error {
	_, err := c.settings.Delete(ctx, scope(cluster), SettingName, nil)
	return explain("deleting "+SettingName+" from", cluster, err)
}

// scope drops the slash that the SDK puts back.
func scope(id string) string { return strings.TrimPrefix(id, "/") }

func text(optional *string) string { return *cmp.Or(optional, new(string)) }

// explain reduces the SDK's dump of a response to Azure's own words.
func explain(doing, id string, err error) error {
	if err == nil {
		return nil
	}
	if refusal, ok := errors.AsType[*azcore.ResponseError](err); ok {
		var body struct {
			Message string
			Error   struct{ Message string }
		}
		payload, _ := runtime.Payload(refusal.RawResponse)
		_ = json.Unmarshal(payload, &body) // without a message there is still the status
		message := cmp.Or(body.Error.Message, body.Message, refusal.RawResponse.Status)
		err = fmt.Errorf("%s: %s", cmp.Or(refusal.ErrorCode, "refused"), message)
		if refusal.StatusCode == http.StatusNotFound {
			err = fmt.Errorf("%w: %s", ErrNotFound, message)
		}
	}
	return fmt.Errorf("%s %s: %w", doing, id, err)
}

package main

import (
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
)

const (
	testSubscription = "11111111-2222-3333-4444-555555555555"
	azureGroups      = "/subscriptions/" + testSubscription + "/resourceGroups/"
	azureSettings    = azureGroups + "prod-rg/providers/Microsoft.ContainerService/managedClusters/prod/providers/Microsoft.Insights/diagnosticSettings"
	azureWorkspaces  = azureGroups + "ops-rg/providers/Microsoft.OperationalInsights/workspaces/"
)

// localAzure is a Resource Manager with the cluster prod-rg/prod and the workspaces ops-rg/logs and ops-rg/audit.
type localAzure struct {
	mu       sync.Mutex
	setting  string // the properties of diag_aks, or ""
	writes   []string
	readOnly bool
}

// startAzure gives a script its own Azure, and confines the credential chain to an identity endpoint on loopback.
func startAzure(env *testscript.Env) error {
	azure := &localAzure{}
	manager := httptest.NewTLSServer(azure)
	identity := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, `{"access_token": "local", "token_type": "Bearer", "resource": %q, "expires_on": "%d"}`,
			r.URL.Query().Get("resource"), time.Now().Add(time.Hour).Unix())
	}))
	env.Defer(manager.Close)
	env.Defer(identity.Close)
	env.Values[localAzureKey{}] = azure
	roots := filepath.Join(env.WorkDir, "azure.pem")
	env.Vars = append(env.Vars,
		"AZURE_TOKEN_CREDENTIALS=ManagedIdentityCredential", "IDENTITY_ENDPOINT="+identity.URL, "IDENTITY_HEADER=local",
		"AZURE_RESOURCE_MANAGER_ENDPOINT="+manager.URL, "SSL_CERT_FILE="+roots, "SUBSCRIPTION="+testSubscription)
	return os.WriteFile(roots, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: manager.Certificate().Raw}), 0o644)
}

type localAzureKey struct{}

func (a *localAzure) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	a.mu.Lock()
	defer a.mu.Unlock()
	refuse := func(status int, code, message string) {
		w.WriteHeader(status)
		fmt.Fprintf(w, `{"error": {"code": %q, "message": %q}}`, code, message)
	}
	resource := func() string { return `{"name": "diag_aks", "properties": ` + a.setting + "}" }
	switch request := r.Method + " " + r.URL.Path; {
	case r.Header.Get("Authorization") != "Bearer local":
		refuse(http.StatusUnauthorized, "AuthenticationFailed", "The token is missing or wrong.")
	case a.readOnly && r.Method != http.MethodGet:
		refuse(http.StatusForbidden, "AuthorizationFailed", "The client may not write diagnostic settings.")
	case request == "GET "+azureWorkspaces+"logs", request == "GET "+azureWorkspaces+"audit":
		fmt.Fprint(w, "{}")
	case request == "GET "+azureSettings && a.setting == "":
		fmt.Fprint(w, `{"value": [{"name": "other", "properties": {}}]}`)
	case request == "GET "+azureSettings:
		fmt.Fprint(w, `{"value": [`+resource()+"]}")
	case request == "PUT "+azureSettings+"/diag_aks":
		var sent struct{ Properties json.RawMessage }
		body, _ := io.ReadAll(r.Body)
		if json.Unmarshal(body, &sent) != nil || strings.Contains(string(body), "retentionPolicy") {
			refuse(http.StatusBadRequest, "BadRequest", "Diagnostic settings do not support retention.")
			return
		}
		// Azure adds retention policies, and changes the case of IDs.
		a.setting = strings.NewReplacer(`"enabled":true`, `"enabled":true,"retentionPolicy":{"days":0,"enabled":false}`,
			"resourceGroups", "resourcegroups").Replace(string(sent.Properties))
		a.writes = append(a.writes, "PUT "+string(sent.Properties))
		fmt.Fprint(w, resource())
	case request == "DELETE "+azureSettings+"/diag_aks":
		a.setting, a.writes = "", append(a.writes, "DELETE")
	default:
		refuse(http.StatusNotFound, "ResourceNotFound", "The resource was not found.")
	}
}

// azureCommand is `azure writes`, which prints and forgets them, `azure set PROPERTIES`, `azure deny` and `azure allow`.
func azureCommand(ts *testscript.TestScript, _ bool, args []string) {
	a := ts.Value(localAzureKey{}).(*localAzure)
	a.mu.Lock()
	defer a.mu.Unlock()
	switch args[0] {
	case "writes":
		fmt.Fprint(ts.Stdout(), strings.Join(a.writes, "\n"))
		a.writes = nil
	case "set":
		a.setting = args[1]
	case "deny", "allow":
		a.readOnly = args[0] == "deny"
	default:
		ts.Fatalf("unknown: azure %s", args[0])
	}
}

package api

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
	"time"

	"cloud.google.com/go/auth"
	"cloud.google.com/go/auth/credentials"
	"cloud.google.com/go/auth/credentials/impersonate"
	"cloud.google.com/go/auth/httptransport"
)

const tokenVariable = "CLOUDSDK_AUTH_ACCESS_TOKEN"

var scopes = []string{"https://www.googleapis.com/auth/cloud-platform"}

// SignIn says where credentials come from. Its zero value means
// CLOUDSDK_AUTH_ACCESS_TOKEN or, without that, application default credentials.
type SignIn struct {
	KeyFile string
	// Impersonate is a service account or, as in gcloud, a comma-separated chain that ends in one.
	Impersonate string
}

type fixedToken string

func (t fixedToken) Token(context.Context) (*auth.Token, error) {
	return &auth.Token{Value: string(t), Type: "Bearer"}, nil
}

// credentials sends its requests for tokens through transport.
func (s SignIn) credentials(loopback bool, transport http.RoundTripper) (*auth.Credentials, error) {
	token := strings.TrimSpace(os.Getenv(tokenVariable))
	if loopback && (token == "" || s != SignIn{}) {
		return nil, fmt.Errorf("no credentials are loaded while a Google endpoint is on loopback: "+
			"set %s to any value, and use no key file or impersonation", tokenVariable)
	}
	source, err := s.sourceCredentials(token, &http.Client{Transport: transport, Timeout: time.Minute})
	if err != nil || s.Impersonate == "" {
		return source, err
	}
	asSource := &http.Client{Transport: transport, Timeout: time.Minute}
	if err := httptransport.AddAuthorizationMiddleware(asSource, source); err != nil {
		return nil, err
	}
	chain := strings.Split(s.Impersonate, ",")
	return impersonate.NewCredentials(&impersonate.CredentialsOptions{
		Credentials: source, Client: asSource, Scopes: scopes, Delegates: chain[:len(chain)-1], TargetPrincipal: chain[len(chain)-1],
	})
}

func (s SignIn) sourceCredentials(token string, client *http.Client) (*auth.Credentials, error) {
	options := &credentials.DetectOptions{Scopes: scopes, Client: client}
	switch {
	case s.KeyFile != "":
		found, err := credentials.NewCredentialsFromFile(credentials.ServiceAccount, s.KeyFile, options)
		if err != nil {
			return nil, fmt.Errorf("cannot use %s as a service account key file: %w", s.KeyFile, err)
		}
		return found, nil
	case token != "":
		return auth.NewCredentials(&auth.CredentialsOptions{TokenProvider: fixedToken(token)}), nil
	}
	found, err := credentials.DetectDefault(options)
	switch file := os.Getenv("GOOGLE_APPLICATION_CREDENTIALS"); {
	case err == nil:
		return found, nil
	case file != "":
		return nil, fmt.Errorf("cannot use %s, which GOOGLE_APPLICATION_CREDENTIALS names: %w", file, err)
	}
	return nil, errors.New("no usable Google credentials: run 'gcloud auth application-default login', " +
		"pass --key-file, or set " + tokenVariable)
}

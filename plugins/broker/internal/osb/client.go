// Package osb is a client for the Open Service Broker API, version 2.14.
//
// The Kubernetes project's client was retired with Service Catalog. It takes
// no context and no dialer, so it could neither be interrupted nor sent
// through a port-forward.
package osb

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"time"
)

const (
	apiVersion = "2.14"
	// maxReply bounds what a broker can make us hold in memory.
	maxReply = 64 << 20
	// requestTimeout is the specification's limit for one answer.
	requestTimeout = 60 * time.Second
)

// Endpoint says where a broker is and how to be let in.
type Endpoint struct {
	// URL is everything before /v2.
	URL *url.URL
	// Roots verifies the broker. Nil means the system's roots.
	Roots *x509.CertPool
	// Authorization is the value of that header, if any.
	Authorization string
	// Dial replaces the network and any proxy, if set.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
}

// Identity is the user on whose behalf a request is made.
type Identity struct {
	Username string              `json:"username"`
	UID      string              `json:"uid"`
	Groups   []string            `json:"groups,omitempty"`
	Extra    map[string][]string `json:"extra,omitempty"`
}

// Client talks to one broker.
type Client struct {
	endpoint Endpoint
	http     *http.Client
	identity *Identity
}

// New returns a client for endpoint. It makes no request.
func New(endpoint Endpoint) *Client {
	transport := &http.Transport{
		DialContext:     endpoint.Dial,
		TLSClientConfig: &tls.Config{RootCAs: endpoint.Roots, MinVersion: tls.VersionTLS12},
	}
	if endpoint.Dial == nil {
		transport.Proxy = http.ProxyFromEnvironment
	}
	return &Client{endpoint: endpoint, http: &http.Client{
		Transport: transport,
		Timeout:   requestTimeout,
		// A redirect would carry credentials and parameters to an address that nobody chose.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
}

// As returns a client that names user as the origin of its requests.
func (c *Client) As(user Identity) *Client {
	as := *c
	as.identity = &user
	return &as
}

// Close releases the client's connections.
func (c *Client) Close() { c.http.CloseIdleConnections() }

// Error is a broker's refusal.
type Error struct {
	Status      int    `json:"-"`
	Code        string `json:"error"`
	Description string `json:"description"`
}

func (e *Error) Error() string {
	text := fmt.Sprintf("the broker answered %d %s", e.Status, http.StatusText(e.Status))
	for _, detail := range []string{e.Code, e.Description} {
		if detail != "" {
			text += ": " + detail
		}
	}
	return text
}

// Rejected reports whether err proves that the broker did not act. After any
// other error it may have.
func Rejected(err error) bool {
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		return true
	}
	status := statusOf(err)
	return status >= 400 && status < 500 && status != http.StatusRequestTimeout && status != http.StatusConflict
}

// statusOf returns the status of a refusal, and 0 for any other error.
func statusOf(err error) int {
	if refusal, ok := errors.AsType[*Error](err); ok {
		return refusal.Status
	}
	return 0
}

type request struct {
	method string
	path   []string
	query  url.Values
	body   any
}

type answer struct {
	accepted   bool
	retryAfter time.Duration
}

// do sends one request, and decodes a successful answer into reply.
func (c *Client) do(ctx context.Context, r request, reply any) (answer, error) {
	req, err := c.build(ctx, r)
	if err != nil {
		return answer{}, err
	}
	resp, err := c.http.Do(req)
	if errors.Is(err, io.EOF) {
		err = fmt.Errorf("%s closed the connection without an answer", req.URL.Host)
	} else if failed, ok := errors.AsType[*url.Error](err); ok {
		// Its own text would spell out every id in the path.
		err = fmt.Errorf("%s: %w", req.URL.Host, failed.Err)
	}
	if err != nil {
		return answer{}, err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxReply))
	if err != nil {
		return answer{}, fmt.Errorf("reading the broker's answer: %w", err)
	}
	if resp.StatusCode >= 300 {
		refusal := &Error{Status: resp.StatusCode}
		// A proxy's error page is not JSON; the status then says all that we know.
		_ = json.Unmarshal(body, refusal)
		return answer{}, refusal
	}
	if err := json.Unmarshal(body, reply); err != nil {
		return answer{}, fmt.Errorf("%s did not answer as a service broker does: %w", c.endpoint.URL, err)
	}
	seconds, _ := strconv.Atoi(resp.Header.Get("Retry-After"))
	return answer{accepted: resp.StatusCode == http.StatusAccepted, retryAfter: time.Duration(seconds) * time.Second}, nil
}

func (c *Client) build(ctx context.Context, r request) (*http.Request, error) {
	var body []byte
	if r.body != nil {
		var err error
		if body, err = json.Marshal(r.body); err != nil {
			return nil, err
		}
	}
	address := c.endpoint.URL.JoinPath("v2").JoinPath(r.path...)
	address.RawQuery = r.query.Encode()
	req, err := http.NewRequestWithContext(ctx, r.method, address.String(), bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header.Set("X-Broker-API-Version", apiVersion)
	if r.body != nil {
		req.Header.Set("Content-Type", "application/json")
	}
	if c.endpoint.Authorization != "" {
		req.Header.Set("Authorization", c.endpoint.Authorization)
	}
	if c.identity != nil {
		user, err := json.Marshal(c.identity)
		if err != nil {
			return nil, err
		}
		req.Header.Set("X-Broker-API-Originating-Identity", platform+" "+base64.StdEncoding.EncodeToString(user))
	}
	return req, nil
}

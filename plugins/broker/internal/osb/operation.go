package osb

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"
)

const (
	platform = "kubernetes"

	firstPause   = 50 * time.Millisecond
	longestPause = 5 * time.Second
)

// Target names an instance, or with BindingID one of its bindings.
type Target struct {
	ServiceID, PlanID     string
	InstanceID, BindingID string
}

func (t Target) path() []string {
	path := []string{"service_instances", url.PathEscape(t.InstanceID)}
	if t.BindingID != "" {
		path = append(path, "service_bindings", url.PathEscape(t.BindingID))
	}
	return path
}

func (t Target) query() url.Values {
	return url.Values{"service_id": {t.ServiceID}, "plan_id": {t.PlanID}}
}

// Place is where in the cluster an instance belongs.
type Place struct {
	Namespace, NamespaceUID, InstanceName string
}

// Credentials are what a binding grants.
type Credentials map[string]json.RawMessage

// Reply is a broker's answer to a change.
type Reply struct {
	// Pending is true when the change goes on, and must be awaited.
	Pending      bool        `json:"-"`
	Operation    string      `json:"operation"`
	DashboardURL string      `json:"dashboard_url"`
	Credentials  Credentials `json:"credentials"`
}

// Failure is an operation that the broker finished badly.
type Failure struct{ Description string }

func (f *Failure) Error() string {
	if f.Description == "" {
		return "the broker reports a failure and gives no reason"
	}
	return "the broker reports a failure: " + f.Description
}

// Create provisions an instance or makes a binding.
func (c *Client) Create(ctx context.Context, t Target, place Place, parameters json.RawMessage) (Reply, error) {
	body := struct {
		ServiceID    string            `json:"service_id"`
		PlanID       string            `json:"plan_id"`
		Context      map[string]string `json:"context"`
		Parameters   json.RawMessage   `json:"parameters,omitempty"`
		Organization string            `json:"organization_guid,omitempty"`
		Space        string            `json:"space_guid,omitempty"`
	}{
		ServiceID: t.ServiceID, PlanID: t.PlanID, Parameters: parameters,
		Context: map[string]string{"platform": platform, "namespace": place.Namespace, "instance_name": place.InstanceName},
	}
	if t.BindingID == "" {
		// Both are required, and the Ansible broker parses them as UUIDs.
		body.Organization, body.Space = place.NamespaceUID, place.NamespaceUID
	}
	return c.change(ctx, request{method: http.MethodPut, path: t.path(), query: url.Values{}, body: body})
}

// Delete deprovisions an instance or removes a binding. One that is already
// gone counts as deleted.
func (c *Client) Delete(ctx context.Context, t Target) (Reply, error) {
	reply, err := c.change(ctx, request{method: http.MethodDelete, path: t.path(), query: t.query()})
	if statusOf(err) == http.StatusGone {
		return Reply{}, nil
	}
	return reply, err
}

// change sends r, again and again while the broker is busy with the same instance.
func (c *Client) change(ctx context.Context, r request) (Reply, error) {
	r.query.Set("accepts_incomplete", "true")
	var pause backoff
	for {
		var reply Reply
		got, err := c.do(ctx, r, &reply)
		reply.Pending = got.accepted
		refusal, refused := errors.AsType[*Error](err)
		if !refused || refusal.Code != "ConcurrencyError" || !pause.wait(ctx, 0) {
			return reply, err
		}
	}
}

// Credentials fetches those of a binding that was made asynchronously.
func (c *Client) Credentials(ctx context.Context, t Target) (Credentials, error) {
	var reply Reply
	_, err := c.do(ctx, request{method: http.MethodGet, path: t.path(), query: t.query()}, &reply)
	return reply.Credentials, err
}

// AwaitCreate polls until a pending Create ends, and passes what the broker
// says of it to progress. An operation that ends badly gives a *Failure.
func (c *Client) AwaitCreate(ctx context.Context, t Target, operation string, progress func(string)) error {
	err := c.await(ctx, t, operation, progress)
	if statusOf(err) == http.StatusGone {
		return &Failure{Description: "it no longer knows the operation"}
	}
	return err
}

// AwaitDelete is AwaitCreate for a pending Delete.
func (c *Client) AwaitDelete(ctx context.Context, t Target, operation string, progress func(string)) error {
	if err := c.await(ctx, t, operation, progress); statusOf(err) != http.StatusGone {
		return err
	}
	return nil
}

func (c *Client) await(ctx context.Context, t Target, operation string, progress func(string)) error {
	poll := request{method: http.MethodGet, path: append(t.path(), "last_operation"), query: t.query()}
	if operation != "" {
		poll.query.Set("operation", operation)
	}
	var pause backoff
	latest := "in progress"
	for {
		var last struct{ State, Description string }
		got, err := c.do(ctx, poll, &last)
		switch {
		case Rejected(err) && statusOf(err) != http.StatusTooManyRequests:
			return err
		case err != nil:
			// The work outlives a restart of the broker, so keep asking.
			if ctx.Err() == nil {
				latest = err.Error()
			}
		case last.State == "succeeded":
			return nil
		case last.State == "failed":
			return &Failure{Description: last.Description}
		case last.State != "in progress":
			return fmt.Errorf("the broker reports the unknown state %q", last.State)
		case last.Description != "":
			latest = last.Description
		}
		progress(latest)
		if !pause.wait(ctx, got.retryAfter) {
			return fmt.Errorf("stopped waiting for the broker (last: %s): %w", latest, context.Cause(ctx))
		}
	}
}

// backoff is a pause that grows by half each time.
type backoff struct{ last time.Duration }

// wait reports false if ctx ends first.
func (b *backoff) wait(ctx context.Context, atLeast time.Duration) bool {
	b.last = min(max(b.last*3/2, firstPause), longestPause)
	select {
	case <-ctx.Done():
		return false
	case <-time.After(max(b.last, atLeast)):
		return true
	}
}

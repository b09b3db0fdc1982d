package osb

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
)

var target = Target{ServiceID: "s", PlanID: "p", InstanceID: "i"}

// scripted gives these answers, each "STATUS BODY", in turn, and expects all to be asked for.
func scripted(t *testing.T, answers ...string) *Client {
	var asked atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		code, body, _ := strings.Cut(answers[min(int(asked.Add(1)), len(answers))-1], " ")
		status, _ := strconv.Atoi(code)
		w.Header().Set("Location", "/elsewhere")
		w.WriteHeader(status)
		fmt.Fprint(w, body)
	}))
	t.Cleanup(func() {
		if server.Close(); int(asked.Load()) != len(answers) {
			t.Errorf("%d requests for %q", asked.Load(), answers)
		}
	})
	address, _ := url.Parse(server.URL)
	return New(Endpoint{URL: address})
}

func TestAwaitCreate(t *testing.T) {
	for want, answers := range map[string][]string{
		"<nil>":                  {`200 {"state":"in progress"}`, `503 down`, `429 {}`, `200 {"state":"succeeded"}`},
		"failure: out of disk":   {`200 {"state":"failed","description":"out of disk"}`},
		"no longer knows":        {`410 {}`},
		"401 Unauthorized":       {`401 {}`},
		`unknown state "paused"`: {`200 {"state":"paused"}`},
	} {
		if err := scripted(t, answers...).AwaitCreate(t.Context(), target, "op", func(string) {}); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%q: got %v, want %s", answers, err, want)
		}
	}
}

func TestAwaitSaysWhatItWasStuckOn(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	err := scripted(t, `200 {"state":"in progress","description":"pulling"}`).AwaitCreate(ctx, target, "op", func(string) { cancel() })
	if !errors.Is(err, context.Canceled) || !strings.Contains(err.Error(), "pulling") {
		t.Errorf("got %v", err)
	}
}

func TestDeleteOutwaitsAnotherOperationAndAcceptsGone(t *testing.T) {
	reply, err := scripted(t, `422 {"error":"ConcurrencyError"}`, `410 {}`).Delete(t.Context(), target)
	if err != nil || reply.Pending {
		t.Errorf("got %+v, %v", reply, err)
	}
}

// Only a rejection lets a record be dropped: after anything else the broker may hold the instance.
func TestRejected(t *testing.T) {
	for answer, want := range map[string]bool{
		`400 {}`: true, `403 <html>`: true, `422 {"error":"AsyncRequired"}`: true,
		`408 {}`: false, `409 {}`: false, `500 {}`: false, `201 not json`: false, `307 {}`: false,
	} {
		if _, err := scripted(t, answer).Create(t.Context(), target, Place{}, nil); err == nil || Rejected(err) != want {
			t.Errorf("%s: got %v, rejected: %v", answer, err, Rejected(err))
		}
	}
}

func TestCatalogOfSomethingElse(t *testing.T) {
	for _, answer := range []string{`200 <html>`, `200 {"status":"ok"}`} {
		if _, err := scripted(t, answer).Catalog(t.Context()); err == nil || !strings.Contains(err.Error(), "as a service broker does") {
			t.Errorf("%s: got %v", answer, err)
		}
	}
	if services, err := scripted(t, `200 {"services":null}`).Catalog(t.Context()); err != nil || len(services) > 0 {
		t.Errorf("an empty catalog: got %v, %v", services, err)
	}
}

package api

import (
	"fmt"
	"testing"
	"testing/synctest"
)

func TestOneOutageIsToldOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		calls := make([]func() error, 20)
		for i := range calls {
			calls[i] = func() error {
				err := Do(t.Context(), func() error { return &Error{Class: Unreachable, Message: "connection refused"} })
				return fmt.Errorf("read %d: %w", i, err)
			}
		}
		err := (&Client{Parallelism: len(calls)}).Together(calls...)
		if want := "read 0: gave up after more than 5s: connection refused"; err == nil || err.Error() != want {
			t.Errorf("got %v, want %s", err, want)
		}
	})
}

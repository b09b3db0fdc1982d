package kube

import (
	"errors"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
)

func TestOnlyAGroupThatHasGoneHidesNothing(t *testing.T) {
	gone, down := apierrors.NewNotFound(schema.GroupResource{}, ""), apierrors.NewServiceUnavailable("down")
	failed := func(a, b error) error {
		return &discovery.ErrGroupDiscoveryFailed{Groups: map[schema.GroupVersion]error{{Group: "a"}: a, {Group: "b"}: b}}
	}
	for err, want := range map[error]bool{nil: false, failed(gone, gone): false, failed(gone, down): true, errors.New("refused"): true} {
		if got := hidesKinds(err); got != want {
			t.Errorf("hidesKinds(%v) = %t", err, got)
		}
	}
}

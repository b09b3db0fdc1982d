package main

import (
	"testing"

	"github.com/clusterkit/clusterkit/cmd/internal/reference"
)

func TestReferenceIsCurrent(t *testing.T) { reference.Check(t, newRoot) }

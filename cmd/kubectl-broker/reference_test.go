package main

import (
	"testing"

	"github.com/clusterkit/clusterkit/cmd/internal/reference"
)

func TestReferenceIsCurrent(t *testing.T) { reference.Check(t, newRoot) }

func TestEveryCheckCanBeNamed(t *testing.T) {
	reference.CheckIDs(t, checkIDs, "plugins/broker/*.go", "plugins/broker/internal/*/*.go")
}

// Command gcp-provision builds, changes and removes a cluster's resources in Google Cloud.
package main

import (
	"os"

	"github.com/clusterkit/clusterkit/cmd/internal/term"
)

func main() { os.Exit(run()) }

func run() int {
	s := term.System()
	return s.Run(newRoot(s))
}

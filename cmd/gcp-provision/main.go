// Command gcp-provision builds, changes and removes a cluster's resources in Google Cloud.
package main

import (
	"os"
	"runtime/debug"

	"github.com/clusterkit/clusterkit/cmd/internal/term"
)

func main() { os.Exit(run()) }

func run() int {
	// Nearly all that start-up allocates stays live, so collecting it early only costs time.
	debug.SetGCPercent(200)
	s := term.System()
	return s.Run(newRoot(s))
}

package term

import (
	"cmp"
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
	"golang.org/x/mod/module"
)

// Set by the linker in release builds.
var version, commit string

// Build says which build of a program this is.
type Build struct {
	Version  string `json:"version"`
	Commit   string `json:"commit"`
	Platform string `json:"platform"`
}

func (b Build) String() string {
	return fmt.Sprintf("%s (commit %s, %s)", b.Version, b.Commit, b.Platform)
}

// ThisBuild describes the running program.
func ThisBuild() Build {
	info, ok := debug.ReadBuildInfo()
	if !ok {
		info = &debug.BuildInfo{}
	}
	return describeBuild(info)
}

func describeBuild(info *debug.BuildInfo) Build {
	// After `go install module@commit`, only the pseudo-version knows the commit.
	revision, _ := module.PseudoVersionRev(info.Main.Version)
	for _, setting := range info.Settings {
		if setting.Key == "vcs.revision" {
			revision = setting.Value
		}
	}
	return Build{
		Version:  cmp.Or(version, info.Main.Version, "(devel)"),
		Commit:   cmp.Or(commit, revision, "unknown"),
		Platform: runtime.GOOS + "/" + runtime.GOARCH,
	}
}

// VersionCommand returns the version command.
func (s Streams) VersionCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "version", Short: "Print the version and commit", Args: cobra.NoArgs}
	output := OutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		build := ThisBuild()
		if output.String() == JSON {
			return s.JSON(build)
		}
		s.Printf("%s %s\n", cmd.Root().DisplayName(), build)
		return nil
	}
	return cmd
}

// VersionFlag makes --version say what the version command does. The plugins
// lack it, as kubectl does, and because mesh has a --version that is Istio's.
func VersionFlag(root *cobra.Command) {
	root.Version = ThisBuild().String()
	root.Flags().Bool("version", false, "print the version and commit")
}

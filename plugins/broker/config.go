package broker

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/clusterkit/clusterkit/internal/varsfile"
	"github.com/clusterkit/clusterkit/kube"
	"github.com/clusterkit/clusterkit/plugins/broker/internal/deploy"
	"github.com/clusterkit/clusterkit/plugins/broker/internal/pki"
	"github.com/clusterkit/clusterkit/plugins/broker/internal/services"
	"github.com/clusterkit/clusterkit/plugins/broker/internal/settings"
)

const passwordVariable = "ansible_service_broker_registry_password"

// Input is where the role's variables come from. Later fields override earlier ones.
type Input struct {
	// Namespace, if empty, is that of the installed broker, or else DefaultNamespace.
	Namespace string
	// Files are Ansible variable files.
	Files []string
	// Assignments are NAME=VALUE.
	Assignments []string
	Flags       []Flag
	// PasswordFile holds the registry's password. Here and in Files, "-" is standard input.
	PasswordFile string
	// Register is nil to register the broker only if the cluster has Service Catalog.
	Register *bool
}

// Flag sets a variable to literal text. Name is what problems call it.
type Flag struct {
	Name, Variable string
	// Text is the value, unless List is set.
	Text string
	List []string
}

// Releases are the broker's, oldest first.
func Releases() []string { return slices.Clone(settings.Releases) }

// RegistryTypes are the kinds of registry that the broker knows.
func RegistryTypes() []string { return slices.Clone(settings.RegistryTypes) }

// LogLevels are those that the broker knows.
func LogLevels() []string { return slices.Clone(settings.LogLevels) }

// Config is checked input.
type Config struct {
	// Warnings are about input that is allowed, but probably not meant.
	Warnings []string

	request deploy.Request
	// unstated is true when no variable was given.
	unstated bool
}

// OrInstalled returns c or, if it was given no variable, the config of the broker that is installed.
func (c *Config) OrInstalled(ctx context.Context, cluster *kube.Cluster) (*Config, error) {
	if !c.unstated {
		return c, nil
	}
	installed, err := deploy.Recorded(ctx, cluster, c.request.Namespace)
	if installed == nil {
		return c, err
	}
	request := c.request
	request.Settings = *installed
	return &Config{request: request}, nil
}

// Load reads and checks input, and reports all its problems together. It needs no cluster.
func Load(in Input) (*Config, error) {
	files, err := varsfile.Read(in.Files...)
	if err != nil {
		return nil, err
	}
	vars := varsfile.Ansible(files, in.Assignments)
	for _, flag := range in.Flags {
		if flag.List != nil {
			vars.OverrideList(flag.Variable, flag.List, flag.Name)
		} else {
			vars.Override(flag.Variable, flag.Text, flag.Name)
		}
	}
	passwordErr := setPassword(vars, in)
	request := deploy.Request{Settings: settings.Read(vars), Namespace: in.Namespace, Register: in.Register}
	supplied, err := ReadCerts(request.CertsDir)
	request.Supplied = supplied.set
	if err := errors.Join(vars.Err(), passwordErr, err, deploy.CheckNamespace(in.Namespace)); err != nil {
		return nil, err
	}
	unstated := len(in.Files)+len(in.Assignments)+len(in.Flags) == 0 && in.PasswordFile == ""
	return &Config{Warnings: vars.Warnings(), request: request, unstated: unstated}, nil
}

func setPassword(vars *varsfile.Set, in Input) error {
	for _, assignment := range in.Assignments {
		if name, _, _ := strings.Cut(assignment, "="); strings.TrimSpace(name) == passwordVariable {
			return errors.New("other users can read a password on the command line; use --registry-password-file")
		}
	}
	if in.PasswordFile == "" {
		return nil
	}
	_, text, err := varsfile.ReadInput(in.PasswordFile)
	if err != nil {
		return fmt.Errorf("--registry-password-file: %w", err)
	}
	password, err := services.OneLine("--registry-password-file", text)
	vars.Override(passwordVariable, password, "--registry-password-file")
	return err
}

// Certs are the certificate chains that a user supplies. The zero value supplies none.
type Certs struct{ set pki.Set }

// ReadCerts reads the chains in a folder, if one is named.
func ReadCerts(dir string) (Certs, error) {
	if dir == "" {
		return Certs{}, nil
	}
	set, err := pki.ReadDir(dir)
	return Certs{set}, err
}

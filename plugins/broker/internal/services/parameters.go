package services

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/clusterkit/clusterkit/internal/varsfile"
	"github.com/clusterkit/clusterkit/plugins/broker/internal/osb"
)

// Parameters are what a user passes to a plan, before its schema gives them types.
type Parameters map[string]osb.Value

// ReadParameters reads a YAML or JSON file, if one is named, and then NAME=VALUE pairs.
func ReadParameters(file string, pairs []string) (Parameters, error) {
	parameters := Parameters{}
	var problems []error
	if file != "" {
		if err := parameters.readFile(file); err != nil {
			problems = append(problems, err)
		}
	}
	for _, pair := range pairs {
		name, value, ok := strings.Cut(pair, "=")
		if !ok || name == "" {
			problems = append(problems, fmt.Errorf("--param %s: want NAME=VALUE", name))
		}
		parameters[name] = osb.Value{Text: value}
	}
	return parameters, errors.Join(problems...)
}

func (p Parameters) readFile(path string) error {
	path, text, err := varsfile.ReadInput(path)
	if err != nil {
		return err
	}
	nodes := map[string]yaml.Node{}
	for documents := yaml.NewDecoder(bytes.NewReader(text)); !errors.Is(err, io.EOF); {
		var document map[string]yaml.Node
		if err = documents.Decode(&document); err != nil && !errors.Is(err, io.EOF) {
			return fmt.Errorf("%s must map parameters' names to their values: %w", path, varsfile.Explain(text, err))
		}
		maps.Copy(nodes, document)
	}
	for name, node := range nodes {
		if node.Alias != nil {
			node = *node.Alias
		}
		keepText(&node)
		var decoded any
		var value osb.Value
		if err = node.Decode(&decoded); err == nil {
			value.JSON, err = json.Marshal(decoded)
		}
		if err != nil {
			return fmt.Errorf("%s:%d: %s has no form in JSON: %w", path, node.Line, name, err)
		}
		if decoded != nil {
			value.Text = node.Value
		}
		p[name] = value
	}
	return nil
}

var leadingZero = regexp.MustCompile(`^0\d+$`)

// keepText stops 2024-01-02 from gaining a time, and 01234 from being read as octal.
func keepText(node *yaml.Node) {
	if node.ShortTag() == "!!timestamp" || leadingZero.MatchString(node.Value) {
		node.Tag = "!!str"
	}
	for _, child := range node.Content {
		keepText(child)
	}
}

// Package varsfile reads YAML settings and Ansible variable files as people
// really write them, and reports every problem with its file and line.
package varsfile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	maxFileSize = 1 << 20
	// maxExpansion bounds, roughly in bytes, what aliases and references may unfold to.
	maxExpansion = 8 * maxFileSize
)

// File is a parsed file: a mapping for each document that is not empty.
type File struct {
	Path      string
	documents []*node
}

// Read parses YAML or JSON files, where "-" is standard input. The error names every one that is unreadable.
func Read(paths ...string) ([]File, error) {
	var files []File
	var errs []error
	for _, path := range paths {
		path, text, err := ReadInput(path)
		if err != nil {
			errs = append(errs, err)
			continue
		}
		file, err := Parse(path, text)
		files, errs = append(files, file), append(errs, err)
	}
	if err := errors.Join(errs...); err != nil {
		return nil, err
	}
	return files, nil
}

// ReadInput is ReadText for a -f flag, where "-" is standard input. name is what messages call it.
func ReadInput(path string) (name string, text []byte, err error) {
	if path != "-" {
		text, err = ReadText(path)
		return path, text, err
	}
	const stdin = "stdin"
	if text, err = readAll(stdin, os.Stdin); err == nil {
		text, err = asUTF8(stdin, text)
	}
	return stdin, text, err
}

// ReadText returns a file of at most 1 MiB as UTF-8 with no byte order mark.
func ReadText(path string) ([]byte, error) {
	data, err := ReadBytes(path)
	if err != nil {
		return nil, err
	}
	return asUTF8(path, data)
}

func asUTF8(path string, data []byte) ([]byte, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return text, nil
}

// ReadBytes returns a file of at most 1 MiB as it is.
func ReadBytes(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return readAll(path, f)
}

func readAll(path string, r io.Reader) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(r, maxFileSize+1))
	if err != nil {
		return nil, err
	}
	if len(data) > maxFileSize {
		return nil, fmt.Errorf("%s: the file is larger than the limit of 1 MiB", path)
	}
	return data, nil
}

// Parse is Read for text that is already in memory.
func Parse(path string, text []byte) (File, error) {
	if bytes.HasPrefix(text, []byte("$ANSIBLE_VAULT;")) {
		return File{}, fmt.Errorf("%s:1: the file is encrypted; pass what `ansible-vault view` prints instead", path)
	}
	documents, err := parseDocuments(position{file: path}, text)
	if err != nil {
		return File{}, err
	}
	for _, document := range documents {
		if document.kind != mapping {
			return File{}, fmt.Errorf("%s: want `name: value` lines in YAML or JSON, found %s", document.at, document.kind)
		}
	}
	return File{Path: path, documents: documents}, nil
}

func parseDocuments(source position, text []byte) ([]*node, error) {
	decoder := yaml.NewDecoder(bytes.NewReader(jsonAsYAML(text)))
	build := builder{source: source, anchored: map[*yaml.Node]*node{}}
	var documents []*node
	for {
		var parsed yaml.Node
		if err := decoder.Decode(&parsed); errors.Is(err, io.EOF) {
			return documents, nil
		} else if err != nil {
			return nil, syntaxError(source, text, err)
		}
		document, err := build.node(parsed.Content[0])
		if err != nil {
			return nil, err
		}
		if document.kind != null {
			documents = append(documents, document)
		}
	}
}

var jsonString = regexp.MustCompile(`"(?:[^"\\]|\\.)*"`)

// jsonAsYAML rewrites what JSON has and YAML lacks, surrogate pairs above all,
// and keeps every line where it was.
func jsonAsYAML(text []byte) []byte {
	if !json.Valid(text) {
		return text
	}
	text = bytes.ReplaceAll(text, []byte("\t"), []byte(" "))
	return jsonString.ReplaceAllFunc(text, func(literal []byte) []byte {
		var s string
		if json.Unmarshal(literal, &s) != nil {
			return literal
		}
		return []byte(strconv.Quote(s))
	})
}

var (
	errorLine  = regexp.MustCompile(`^line (\d+): `)
	iniSection = regexp.MustCompile(`(?m)^\[[-\w]+(?::vars|:children)?\]\r?$`)
	// Text pasted from a web page has no-break spaces where YAML needs plain ones.
	pastedSpace = regexp.MustCompile(`(?m)^(?:[ -]*|[- \w]+:)\x{a0}`)
)

func syntaxError(at position, text []byte, err error) error {
	message := strings.TrimPrefix(err.Error(), "yaml: ")
	if m := errorLine.FindStringSubmatch(message); m != nil {
		at.line, _ = strconv.Atoi(m[1])
		message = message[len(m[0]):]
	}
	if strings.Contains(message, badFirstCharacter) {
		// The parser leaves out the number of the first line.
		at.line = max(at.line, 1)
	}
	return fmt.Errorf("%s: not valid YAML: %w", at, Explain(text, errors.New(message)))
}

const badFirstCharacter = "cannot start any token"

// Explain adds the likely cause to a YAML parser's error about text, where one is known.
func Explain(text []byte, err error) error {
	switch pasted := pastedSpace.FindIndex(text); {
	case strings.Contains(err.Error(), "UTF-8"):
		return fmt.Errorf("%w; save the file as UTF-8", err)
	case pasted != nil:
		return fmt.Errorf("%w; line %d has a no-break space, where YAML needs a plain one", err, 1+bytes.Count(text[:pasted[0]], []byte("\n")))
	case iniSection.Match(text):
		return fmt.Errorf("%w; an INI inventory cannot be read, so move its variables to a YAML file", err)
	case strings.Contains(err.Error(), badFirstCharacter):
		return fmt.Errorf("%w; indent with spaces, not tabs, and quote a value that starts with a symbol", err)
	}
	return err
}

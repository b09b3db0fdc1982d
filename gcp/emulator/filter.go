package emulator

import (
	"fmt"
	"reflect"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
)

// filter says whether a list includes a document.
type filter func(doc reflect.Value) bool

// filterParser reads Compute Engine's two filter languages: FIELD eq|ne RE2,
// and FIELD =|!=|: VALUE joined by AND and OR. They cannot be mixed.
type filterParser struct {
	rest         string
	doc          reflect.Type
	depth        int
	regex, plain bool
	// derived is set once a term names a field that a refresh may change.
	derived bool
	failed  bool
}

func parseFilter(text string, k *kind) (func(*resource) bool, *apiError) {
	if strings.TrimSpace(text) == "" {
		return func(*resource) bool { return true }, nil
	}
	p := &filterParser{rest: text, doc: reflect.TypeOf(k.blank())}
	f := p.all()
	if p.failed || p.rest != "" || p.regex && p.plain {
		return nil, invalid("filter", text, "Invalid list filter expression.")
	}
	if p.derived {
		return func(r *resource) bool { return f(reflect.ValueOf(r.current())) }, nil
	}
	return func(r *resource) bool { return f(reflect.ValueOf(r.doc)) }, nil
}

func (p *filterParser) take(token string) bool {
	var ok bool
	p.rest, ok = strings.CutPrefix(strings.TrimSpace(p.rest), token)
	return ok
}

// all reads a conjunction. As in the real API, OR binds tighter than AND.
func (p *filterParser) all() filter {
	terms := []filter{p.either()}
	for !p.failed && p.rest != "" && p.rest[0] != ')' {
		p.take("AND ")
		terms = append(terms, p.either())
	}
	return func(doc reflect.Value) bool {
		return !slices.ContainsFunc(terms, func(f filter) bool { return !f(doc) })
	}
}

func (p *filterParser) either() filter {
	terms := []filter{p.term()}
	for p.take("OR ") {
		p.plain = true
		terms = append(terms, p.term())
	}
	return func(doc reflect.Value) bool {
		return slices.ContainsFunc(terms, func(f filter) bool { return f(doc) })
	}
}

func (p *filterParser) term() filter {
	const maxDepth = 32
	if p.depth < maxDepth && p.take("(") {
		p.depth++
		f := p.all()
		p.depth--
		p.failed = p.failed || !p.take(")")
		return f
	}
	end := strings.IndexAny(p.rest, " =!:")
	if end <= 0 {
		p.failed = true
		return nil
	}
	path := strings.Split(p.rest[:end], ".")
	p.rest, p.derived = p.rest[end:], p.derived || path[0] != "name" && path[0] != "description"
	match, negated := p.comparison()
	field := p.field(p.doc, path, match)
	return func(doc reflect.Value) bool { return field(doc) != negated }
}

func (p *filterParser) comparison() (match func(string) bool, negated bool) {
	switch {
	case p.take("eq "):
		return p.pattern(), false
	case p.take("ne "):
		return p.pattern(), true
	case p.take("!="):
		negated = true
	case !p.take("=") && !p.take(":"):
		p.failed = true
	}
	p.plain = true
	want := p.value(false)
	if prefix, ok := strings.CutSuffix(want, "*"); ok {
		return func(got string) bool { return got != "" && strings.HasPrefix(got, prefix) }, negated
	}
	return func(got string) bool { return got == want }, negated
}

// value reads a quoted or bare literal. A bare pattern may hold spaces and
// balanced parentheses.
func (p *filterParser) value(isPattern bool) string {
	text := strings.TrimSpace(p.rest)
	if text != "" && (text[0] == '"' || text[0] == '\'') {
		quote := text[:1]
		for i := 1; i < len(text); i++ {
			switch text[i] {
			case '\\':
				i++
			case text[0]:
				p.rest = text[i+1:]
				return strings.ReplaceAll(text[1:i], `\`+quote, quote)
			}
		}
		p.failed = true
		return ""
	}
	end, depth := 0, 0
	for ; end < len(text) && (isPattern || text[end] != ' '); end++ {
		if text[end] == '(' {
			depth++
		} else if text[end] == ')' {
			if depth--; depth < 0 {
				break
			}
		}
	}
	p.rest, p.failed = text[end:], p.failed || end == 0
	return text[:end]
}

func (p *filterParser) pattern() func(string) bool {
	p.regex = true
	pattern := p.value(true)
	tree, err := syntax.Parse(pattern, syntax.Perl)
	whole, wholeErr := regexp.Compile("^(?:" + pattern + ")$")
	if err != nil || wholeErr != nil {
		p.failed = true
		return nil
	}
	// Looking for a literal first keeps thousands of strangers' resources cheap.
	literal := longestLiteral(tree)
	if literal == pattern {
		return func(got string) bool { return got == literal }
	}
	return func(got string) bool { return strings.Contains(got, literal) && whole.MatchString(got) }
}

// longestLiteral returns text that every match of re contains.
func longestLiteral(re *syntax.Regexp) string {
	longest := ""
	switch {
	case re.Op == syntax.OpLiteral && re.Flags&syntax.FoldCase == 0:
		longest = string(re.Rune)
	case re.Op == syntax.OpConcat || re.Op == syntax.OpCapture:
		for _, sub := range re.Sub {
			if literal := longestLiteral(sub); len(literal) > len(longest) {
				longest = literal
			}
		}
	}
	return longest
}

// field returns a filter that applies match to the value at path in a t.
func (p *filterParser) field(t reflect.Type, path []string, match func(string) bool) filter {
	switch kind := t.Kind(); {
	case kind == reflect.Pointer:
		inner := p.field(t.Elem(), path, match)
		return func(v reflect.Value) bool { return !v.IsNil() && inner(v.Elem()) }
	case kind == reflect.Struct && len(path) > 0:
		if f, ok := fieldsOf(t)[path[0]]; ok {
			inner := p.field(t.Field(f.index).Type, path[1:], match)
			return func(v reflect.Value) bool { return inner(v.Field(f.index)) }
		}
	case kind == reflect.Map && len(path) == 1:
		return func(v reflect.Value) bool {
			entry := v.MapIndex(reflect.ValueOf(path[0]))
			return entry.IsValid() && match(entry.String())
		}
	case kind == reflect.String && len(path) == 0:
		return func(v reflect.Value) bool { return match(v.String()) }
	case kind != reflect.Struct && kind != reflect.Map && kind != reflect.Slice && len(path) == 0:
		return func(v reflect.Value) bool { return match(fmt.Sprint(v)) }
	}
	p.failed = true
	return nil
}

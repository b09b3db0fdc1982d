package resource

import "fmt"

// Standing is whose a live resource is, as one cluster sees it.
type Standing int

// The standings.
const (
	Ours Standing = iota
	// Unmarked resources have one of our names and no mark, as the script leaves them.
	Unmarked
	// Borrowed resources are used as they are, and never changed or deleted.
	Borrowed
	Foreign
)

// StandingFor says whose the live object is.
func (o *Object) StandingFor(owner Owner) Standing {
	switch {
	case o.Taken != "":
		return Foreign
	case o.Mark.Is(owner):
		return Ours
	case o.Kind.Describe().Borrowable:
		return Borrowed
	case o.Mark.IsZero():
		return Unmarked
	}
	return Foreign
}

// WhyForeign explains the standing Foreign.
func (o *Object) WhyForeign() string {
	switch {
	case o.Taken != "":
		return o.Taken
	case o.Mark.IsZero():
		return "it has no owner mark"
	case o.Mark.Version != MarkVersion:
		return "its owner mark is in a format that this release does not know; use a newer gcp-provision"
	}
	return fmt.Sprintf("it belongs to %s", o.Mark.Owner)
}

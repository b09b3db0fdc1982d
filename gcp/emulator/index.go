package emulator

import (
	"encoding/base64"
	"iter"
	"slices"
	"strconv"
	"strings"
)

// index holds values in the order of their keys.
type index[V any] struct {
	keys   []string
	values []V
}

// get returns the zero value for a key that is not there.
func (x *index[V]) get(key string) (value V) {
	if i, found := slices.BinarySearch(x.keys, key); found {
		value = x.values[i]
	}
	return value
}

func (x *index[V]) put(key string, value V) {
	i, found := slices.BinarySearch(x.keys, key)
	if found {
		x.values[i] = value
		return
	}
	x.keys, x.values = slices.Insert(x.keys, i, key), slices.Insert(x.values, i, value)
}

func (x *index[V]) remove(key string) {
	if i, found := slices.BinarySearch(x.keys, key); found {
		x.keys, x.values = slices.Delete(x.keys, i, i+1), slices.Delete(x.values, i, i+1)
	}
}

// scan yields the entries whose keys have the prefix and are not before from.
func (x *index[V]) scan(prefix, from string) iter.Seq2[string, V] {
	return func(yield func(string, V) bool) {
		i, _ := slices.BinarySearch(x.keys, max(prefix, from))
		for i < len(x.keys) && strings.HasPrefix(x.keys[i], prefix) && yield(x.keys[i], x.values[i]) {
			i++
		}
	}
}

// page is one reply of a list call.
type page[V any] struct {
	items []V
	next  string
}

// pageOf returns the page that a call asks for, of the values under prefix
// that keep accepts. A token is the next key, so it survives changes to the list.
func pageOf[V any](s *Server, c *call, x *index[V], prefix string, most int, keep func(V) bool) (page[V], *apiError) {
	var p page[V]
	size := most
	if text := c.query.Get("maxResults"); text != "" {
		n, err := strconv.Atoi(text)
		if err != nil || n < 0 {
			return p, invalid("maxResults", text, "Must be a whole number from 0 up.")
		}
		if n > 0 {
			size = min(size, n)
		}
	}
	if s.options.PageSize > 0 && !c.privileged {
		size = min(size, s.options.PageSize)
	}
	token := c.query.Get("pageToken")
	from, err := base64.RawURLEncoding.DecodeString(token)
	if err != nil || token != "" && !strings.HasPrefix(string(from), prefix) {
		return p, invalid("pageToken", token, "The token is not from this list.")
	}
	for key, value := range x.scan(prefix, string(from)) {
		if keep != nil && !keep(value) {
			continue
		}
		if len(p.items) == size {
			p.next = base64.RawURLEncoding.EncodeToString([]byte(key))
			break
		}
		p.items = append(p.items, value)
	}
	return p, nil
}
